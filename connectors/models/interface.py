"""What every kind of language model offers: prompts and labels in, log-probabilities out."""

from collections.abc import Sequence
from typing import Protocol

from fairjudge.core.arrays import Floats
from fairjudge.core.prompts import ChatFrame
from fairjudge.errors import InputError

NO_MODEL = (
    "No model was given. Add --model with a hub name such as HuggingFaceTB/SmolLM2-135M, "
    "a folder, python:module:function, or its name on the server at --base-url."
)


class Model(Protocol):
    """A language model, local or not."""

    frame: ChatFrame
    tokens_computed: int
    warnings: list[str]

    @property
    def description(self) -> dict[str, str]:
        """Its name, its revision and, where they apply, its device and dtype."""

    @property
    def key(self) -> str:
        """Differs between any two models that may score a prompt differently."""

    @property
    def batch_size(self) -> int:
        """Prompts in a call. Their scores are stored together."""

    def __call__(self, prompts: list[str], labels: Sequence[str]) -> Floats:
        """Shape (prompts, labels). A further column, if any, is 1 where a score is a bound."""


class NoModel:
    key = "none"
    batch_size = 1

    def __init__(self) -> None:
        self.frame = ChatFrame()
        self.tokens_computed = 0
        self.warnings: list[str] = []
        self.description = {"name": "none", "revision": "none"}

    def __call__(self, prompts: list[str], labels: Sequence[str]) -> Floats:
        raise InputError(NO_MODEL)
