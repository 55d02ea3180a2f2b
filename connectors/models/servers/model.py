"""A model behind `--base-url`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fairjudge.connectors.models.servers.call_count import CallCount
from fairjudge.connectors.models.servers.dialects import Dialect
from fairjudge.connectors.models.servers.http import BadRequest, NoSuchRoute, ServerConnection
from fairjudge.connectors.models.servers.labels import (
    Continuations,
    check_first_tokens,
    first_token,
)
from fairjudge.connectors.models.servers.recognition import recognise
from fairjudge.connectors.models.servers.replies import (
    NoLogProbabilities,
    Top,
    tokens_computed,
    top_tokens,
    written_text,
)
from fairjudge.connectors.models.servers.side_by_side import call_for_each
from fairjudge.connectors.models.written_labels import scores_from_text
from fairjudge.connectors.store.files import digest
from fairjudge.core.arrays import Floats
from fairjudge.core.prompts import ChatFrame
from fairjudge.errors import InputError
from fairjudge.progress import say
from fairjudge.settings.models import ModelSettings

_SCORING_VERSION = 2
_PROBE = "1, 2, 3,"
_CONFUSION = (
    "The server lists tokens without their leading space, so a label's token may collide with "
    "another of the same text, and the wrong one be scored. Upgrade the server, or use digits as "
    "--label-words."
)


class ServerModel:
    """Returns one column more than there are labels: 1 where a score is only a bound."""

    def __init__(self, name: str, settings: ModelSettings, calls: CallCount) -> None:
        assert settings.base_url is not None
        root = settings.base_url.rstrip("/").removesuffix("/v1")
        self._name, self._reads_text = name, settings.scoring == "text"
        self._connection = ServerConnection(root, settings.max_calls, calls)
        self._server = recognise(self._connection, settings.base_url, name, settings.server)
        self._system, self._is_settled = settings.system, False
        self._choose_route(settings)
        self._continuations = Continuations()
        self._concurrency = settings.concurrency
        self._tokens: list[int] = []
        self._warm_prefix: str | None = None

        revision = digest(self._server.weights, settings.revision)
        self.route = "chat" if self._dialect.chat else "completions"
        self.description = {"name": name, "revision": revision, "server": self._server.kind}
        self.description["route"] = self.route
        self.key = digest(
            _SCORING_VERSION, root, name, revision, self.route, settings.scoring, settings.system
        )
        self.batch_size = 8 * self._concurrency
        self.frame = ChatFrame()
        self.warnings: list[str] = []
        self.tokens_computed = 0
        self.finished: dict[str, list[float]] = {}
        """The answers to the latest batch, kept so that they outlast an error in the rest of it."""
        say(f"Asking {name} at {root}, on its {self.route} route")

    def _choose_route(self, settings: ModelSettings) -> None:
        """Once, before any score: the two routes give the model different prompts."""
        if settings.uses_chat and settings.route == "completions":
            raise InputError("--chat and --system need the server's chat route. Leave out --route.")
        is_open = settings.route == "auto" and not settings.uses_chat
        kind = self._server.kind
        self._use(chat=kind == "openai" if is_open else settings.route != "completions")
        if is_open and kind == "auto":
            try:
                self._probe()
            except (NoSuchRoute, BadRequest, NoLogProbabilities):
                self._use(chat=True)

    def _use(self, *, chat: bool) -> None:
        self._dialect = Dialect.usual(self._server, self._name, chat=chat, text=self._reads_text)
        self._is_settled = False

    def _probe(self) -> None:
        reply = self._post(_PROBE)
        if not self._reads_text:
            top_tokens(reply, self._connection.root)

    def check(self, labels: Sequence[str]) -> None:
        """Before a run: refuse what would fail at its first score."""
        if self._dialect.chat and not self._reads_text:
            check_first_tokens(labels)
        if self._server.kind in ("openai", "auto") and not self._is_settled:
            self._probe()

    def __call__(self, prompts: list[str], labels: Sequence[str]) -> Floats:
        finished: dict[str, list[float]] = {}
        self.finished, stopping = {}, self._connection.stopping
        stopping.clear()
        waiting = sorted(set(prompts))
        # Sorted prompts share the most with their neighbours. When all earlier demonstrations are
        # new, one prompt goes ahead alone, so that the rest find them in the server's cache.
        trunk = waiting[0].rsplit("\n", 3)[0]
        ahead = int(trunk != self._warm_prefix or not self._is_settled)
        self._warm_prefix = trunk

        def score(prompt: str) -> None:
            finished[prompt] = self._score(prompt, labels)

        try:
            for wave in (waiting[:ahead], waiting[ahead:]):
                call_for_each(score, wave, self._concurrency, stopping)
        finally:
            self.finished = dict(finished)
            self.tokens_computed += sum(self._tokens)
            self._tokens.clear()
        if self._continuations.may_confuse_tokens:
            self.warnings = [_CONFUSION]
        return np.array([finished[prompt] for prompt in prompts])

    def _score(self, prompt: str, labels: Sequence[str]) -> list[float]:
        def reply_to(text: str) -> Any:
            reply = self._post(prompt + text)
            self._tokens.append(tokens_computed(reply))
            if fingerprint := reply.get("system_fingerprint"):
                self.description["fingerprint"] = str(fingerprint)
            return reply

        def ask(text: str) -> Top:
            return top_tokens(reply_to(text), self._connection.root)

        if self._reads_text:
            return [*scores_from_text(written_text(reply_to("")), labels), 0.0]
        reading = (first_token if self._dialect.chat else self._continuations)(ask, labels)
        return [*reading.scores, float(reading.bounded)]

    def _post(self, prompt: str) -> Any:
        """Until one call has succeeded, a refusal may change how all are made."""
        first_refusal = None
        while True:
            try:
                reply = self._connection.post(*self._dialect.request(prompt, self._system))
            except BadRequest as refusal:
                first_refusal = first_refusal or refusal
                adapted = None if self._is_settled else self._dialect.adapted_to(refusal.complaint)
                if adapted is None:
                    raise first_refusal from None
                self._dialect = adapted
            else:
                self._is_settled = True
                return reply
