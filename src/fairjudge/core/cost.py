"""What model work costs."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Cost:
    """Work really done. Scores read from the store count for nothing."""

    prompts_scored: int = 0
    tokens_computed: int = 0

    def __add__(self, other: "Cost") -> "Cost":
        return Cost(
            self.prompts_scored + other.prompts_scored, self.tokens_computed + other.tokens_computed
        )
