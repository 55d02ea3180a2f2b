"""What every kind of language model offers: prompts and labels in, log-probabilities out."""

from collections.abc import Sequence
from typing import Protocol

from fairjudge.core.arrays import Floats
from fairjudge.core.prompts import ChatFrame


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
