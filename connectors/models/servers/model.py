"""A model behind `--base-url`."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from multiprocessing.pool import ThreadPool
from typing import Any

import numpy as np

from fairjudge.connectors.models.servers.dialects import THINKING_TOKENS, Dialect, recognise
from fairjudge.connectors.models.servers.http import (
    BadRequest,
    CallCount,
    Filtered,
    NoSuchRoute,
    ServerConnection,
    Stopped,
    TooLong,
)
from fairjudge.connectors.models.servers.labels import (
    Continuations,
    check_first_tokens,
    first_token,
)
from fairjudge.connectors.models.servers.replies import (
    NoLogProbabilities,
    Top,
    finish_reason,
    tokens_computed,
    top_tokens,
    written_text,
)
from fairjudge.connectors.models.written_labels import (
    READING_VERSION,
    is_plain_label,
    scores_from_text,
)
from fairjudge.connectors.store.files import digest
from fairjudge.core.arrays import Floats
from fairjudge.core.prompts import ChatFrame
from fairjudge.errors import InputError
from fairjudge.progress import say
from fairjudge.settings.models import ModelSettings

_SCORING_VERSION = 2
# Calls under way are paid for, so their answers are worth a short wait.
_GRACE_SECONDS = 2.0
_PROBE = "1, 2, 3,"
_CONFUSION = (
    "The server lists tokens without their leading space, so a label's token may collide with "
    "another of the same text, and the wrong one be scored. Upgrade the server, or use digits as "
    "--label-words."
)
_FILTERED = "The server's content filter refused some prompts. Those rows have no answer."
_NO_TEMPERATURE = "The model refuses a temperature of 0, so its answer to a row may vary."
_THINKS = f"The model writes before it answers, so each reply may use {THINKING_TOKENS:,} tokens."
_CUT = (
    f"Some replies were cut at {THINKING_TOKENS:,} tokens, and so give no label. Ask for a short "
    "answer in --instruction, or use a model that thinks less."
)
_TRY_TEXT = " For a model without log-probabilities, add --scoring text."


class ServerModel:
    """Returns one column more than there are labels: 1 where a score is only a bound."""

    def __init__(self, name: str, settings: ModelSettings, calls: CallCount) -> None:
        assert settings.base_url is not None
        self._name = name
        self._reads_text = settings.scoring == "text"
        self._connection = ServerConnection(settings.base_url, settings.max_calls, calls)
        root = self._connection.root
        self.warnings: list[str] = []
        self._server = recognise(self._connection, settings.base_url, name, settings.server)
        self._system = settings.system
        self._choose_route(settings)
        self._continuations = Continuations()
        self._concurrency = settings.concurrency
        self._tokens: list[int] = []
        self._warm_prefix: str | None = None

        revision = digest(self._server.weights, settings.revision)
        self.description = {"name": name, "revision": revision, "server": self._server.kind}
        self.description["route"] = self.route
        scoring = ["text", READING_VERSION] if self._reads_text else settings.scoring
        self.key = digest(
            _SCORING_VERSION, root, name, revision, self.route, scoring, settings.system
        )
        self.batch_size = 8 * self._concurrency
        self.frame = ChatFrame()
        self.tokens_computed = 0
        self.finished: dict[str, list[float]] = {}
        """The answers to the latest batch, kept so that they outlast an error in the rest of it."""
        say(f"Asking {name} at {root}, on its {self.route} route")

    def _choose_route(self, settings: ModelSettings) -> None:
        """Choose once, before any score, because the routes give the model different prompts."""
        if settings.uses_chat and settings.route == "completions":
            raise InputError("--chat and --system need the server's chat route. Leave out --route.")
        if settings.route == "structured" and not self._reads_text:
            raise InputError("--route structured gives no log-probabilities. Add --scoring text.")
        chat = "structured" if self._reads_text else "chat"
        if settings.route != "auto":
            self._use(settings.route)
        elif settings.uses_chat or self._server.kind == "openai":
            self._use(chat)
        else:
            self._use("completions")
            try:
                if self._server.kind == "auto":
                    self._probe(())
            except (NoSuchRoute, BadRequest, NoLogProbabilities):
                self._use(chat)

    def _use(self, route: str) -> None:
        self._dialect = Dialect.default(self._server, self._name, route, text=self._reads_text)
        self.route = route
        self._is_settled = False

    def _probe(self, labels: Sequence[str]) -> None:
        self._connection.stopping.clear()
        reply = self._post(_PROBE, labels)
        if not self._reads_text:
            top_tokens(reply, self._connection.root)

    def check(self, labels: Sequence[str]) -> None:
        """Before a run: refuse what would fail at its first score."""
        if self._dialect.chat and not self._reads_text:
            check_first_tokens(labels)
        if self._server.kind in ("openai", "auto") and not self._is_settled:
            self._probe(labels)

    def __call__(self, prompts: list[str], labels: Sequence[str]) -> Floats:
        finished: dict[str, list[float]] = {}
        stopping = self._connection.stopping
        stopping.clear()
        waiting = sorted(set(prompts))
        # Sorted prompts share the most with their neighbours. When all earlier demonstrations are
        # new, one prompt goes ahead alone, so that the rest find them in the server's cache.
        prefix = waiting[0].rsplit("\n", 3)[0]
        ahead = 0 if prefix == self._warm_prefix and self._is_settled else 1
        self._warm_prefix = prefix

        def score(prompt: str) -> None:
            try:
                finished[prompt] = self._score(prompt, labels)
            except Filtered:
                self._warn(_FILTERED)
                finished[prompt] = [*[-np.inf] * len(labels), 0.0]
            except Stopped:
                pass
            except Exception:
                stopping.set()
                raise

        try:
            self._call_for_each(score, waiting[:ahead])
            self._call_for_each(score, waiting[ahead:])
        finally:
            self.finished = dict(finished)
            self.tokens_computed += sum(self._tokens)
            self._tokens.clear()
        if self._continuations.may_confuse_tokens:
            self._warn(_CONFUSION)
        return np.array([finished[prompt] for prompt in prompts])

    def _call_for_each(self, call: Callable[[str], None], prompts: list[str]) -> None:
        # Python would wait for the threads of `concurrent.futures`, so a stalled call would outlast
        # Ctrl-C. It does not wait for these.
        with ThreadPool(self._concurrency) as pool:
            calls = pool.map_async(call, prompts, chunksize=1)
            try:
                while not calls.ready():
                    calls.wait(0.5)  # On Windows, Ctrl-C cannot end a wait that has no limit.
            except BaseException:
                self._connection.stopping.set()
                calls.wait(_GRACE_SECONDS)
                raise
        calls.get()

    def _score(self, prompt: str, labels: Sequence[str]) -> list[float]:
        def ask(text: str) -> Top:
            return top_tokens(self._reply_to(prompt + text, labels), self._connection.root)

        if self._reads_text:
            return [*scores_from_text(self._whole_text(prompt, labels), labels), 0.0]
        return first_token(ask, labels) if self._dialect.chat else self._continuations(ask, labels)

    def _whole_text(self, prompt: str, labels: Sequence[str]) -> str:
        """A chat reply that was cut before its answer is asked for again, with room to think."""
        while True:
            allowed = self._dialect.reply_tokens
            reply = self._reply_to(prompt, labels)
            text = written_text(reply)
            # On the other route a model always writes on, into a made-up row.
            is_cut = self._dialect.chat and finish_reason(reply) == "length"
            if not is_cut or is_plain_label(text, labels):
                return text
            if allowed >= THINKING_TOKENS:
                self._warn(_CUT)
                return ""
            self._dialect = replace(self._dialect, reply_tokens=THINKING_TOKENS)
            self._warn(_THINKS)

    def _reply_to(self, prompt: str, labels: Sequence[str]) -> Any:
        reply = self._post(prompt, labels)
        self._tokens.append(tokens_computed(reply))
        if fingerprint := reply.get("system_fingerprint"):
            self.description["fingerprint"] = str(fingerprint)
        if finish_reason(reply) == "content_filter":
            raise Filtered
        return reply

    def _warn(self, text: str) -> None:
        if text not in self.warnings:
            self.warnings.append(text)
            say(text)

    def _post(self, prompt: str, labels: Sequence[str]) -> Any:
        """Until one call has succeeded, a refusal may change how all are made."""
        first_refusal = None
        while True:
            dialect = self._dialect
            try:
                reply = self._connection.post(*dialect.request(prompt, self._system, labels))
            except TooLong:
                if self._server.kind != "ollama" or not dialect.ollama_context:
                    raise
                self._dialect = replace(self._dialect, ollama_context=None)
            except BadRequest as refusal:
                first_refusal = first_refusal or refusal
                adapted = None if self._is_settled else self._dialect.adapted_to(refusal.complaint)
                if adapted is None:
                    advice = "" if self._reads_text else _TRY_TEXT
                    raise BadRequest(f"{first_refusal}{advice}") from None
                self._dialect = adapted
            else:
                self._is_settled = True
                if "temperature" in self._dialect.refused:
                    self._warn(_NO_TEMPERATURE)
                return reply
