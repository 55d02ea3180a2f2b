"""A model behind `--base-url`."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, wait

import numpy as np

from fairjudge.connectors.models.servers.dialects import (
    Top,
    identify,
    request,
    tokens_computed,
    top_tokens,
)
from fairjudge.connectors.models.servers.http import NoSuchRoute, ServerConnection
from fairjudge.connectors.models.servers.labels import (
    Continuations,
    check_first_tokens,
    first_token,
)
from fairjudge.connectors.store.files import digest
from fairjudge.core.arrays import Floats
from fairjudge.core.prompts import ChatFrame
from fairjudge.settings.models import ModelSettings

_SCORING_VERSION = 1


class ServerModel:
    """Returns one column more than there are labels: 1 where a score is only a bound."""

    def __init__(self, name: str, settings: ModelSettings) -> None:
        assert settings.base_url is not None
        root = settings.base_url.rstrip("/").removesuffix("/v1")
        self._name = name
        self._connection = ServerConnection(root, settings.max_calls)
        self._kind, weights = identify(self._connection, name, settings.server)
        self._chat = settings.chat or self._kind == "openai"
        self._continuations = Continuations()
        self._concurrency = settings.concurrency
        self._pool = ThreadPoolExecutor(self._concurrency, thread_name_prefix="fairjudge-server")
        self._tokens: list[int] = []
        self._warm_prefix: str | None = None
        revision = digest(weights, settings.revision)
        self.description = {"name": name, "revision": revision, "server": self._kind}
        self.key = digest(_SCORING_VERSION, root, name, revision, self._chat)
        self.batch_size = 8 * self._concurrency
        self.frame = ChatFrame()
        self.warnings: list[str] = []
        self.tokens_computed = 0
        self.finished: dict[str, list[float]] = {}
        """The answers to the latest batch, kept so that they outlast an error in the rest of it."""

    def check_labels(self, labels: Sequence[str]) -> None:
        if self._chat:
            check_first_tokens(labels)

    def __call__(self, prompts: list[str], labels: Sequence[str]) -> Floats:
        self.finished = {}
        self._connection.stopping.clear()
        waiting = sorted(set(prompts))
        # Sorted prompts share the most with their neighbours. When all earlier demonstrations are
        # new, one prompt goes ahead alone, so that the rest find them in the server's cache.
        trunk = waiting[0].rsplit("\n", 3)[0]
        ahead = int(trunk != self._warm_prefix)
        self._warm_prefix = trunk
        try:
            for wave in (waiting[:ahead], waiting[ahead:]):
                self._score_all(wave, labels)
        finally:
            self.tokens_computed += sum(self._tokens)
            self._tokens.clear()
        return np.array([self.finished[prompt] for prompt in prompts])

    def _score_all(self, prompts: list[str], labels: Sequence[str]) -> None:
        faults: list[Exception] = []

        def attempt(prompt: str) -> None:
            try:
                self._score(prompt, labels)
            except Exception as fault:  # The first is raised below; the rest follow from it.
                faults.append(fault)
                self._connection.stopping.set()

        jobs = [self._pool.submit(attempt, prompt) for prompt in prompts]
        try:
            wait(jobs)
        except BaseException:
            self._connection.stopping.set()
            wait(jobs)  # Calls under way are paid for, so their answers are kept.
            raise
        if faults:
            raise faults[0]

    def _score(self, prompt: str, labels: Sequence[str]) -> None:
        def ask(text: str) -> Top:
            path, body = request(self._kind, self._chat, self._name, prompt + text)
            reply = self._connection.post(path, body)
            top = top_tokens(reply, self._connection.root)
            self._tokens.append(tokens_computed(reply))
            if fingerprint := reply.get("system_fingerprint"):
                self.description["fingerprint"] = str(fingerprint)
            return top

        try:
            reading = (first_token if self._chat else self._continuations)(ask, labels)
        except NoSuchRoute:
            if self._chat or self._kind != "auto":
                raise
            self._chat = True  # An unknown server that offers only the chat route.
            self.check_labels(labels)
            reading = first_token(ask, labels)
        self.finished[prompt] = [*reading.scores, float(reading.bounded)]
