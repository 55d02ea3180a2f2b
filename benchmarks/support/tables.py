"""Tables as the docs show them."""

from collections.abc import Mapping, Sequence

from numpy.typing import ArrayLike
from scipy import stats


def markdown(rows: Sequence[Mapping[str, object]]) -> str:
    lines = [list(rows[0]), ["---"] * len(rows[0]), *(row.values() for row in rows)]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines) + "\n"


def interval(mean: float, half_width: float) -> str:
    return f"{mean:+.3f} ({mean - half_width:+.3f}, {mean + half_width:+.3f})".replace("-", "−")


def with_interval(differences: ArrayLike) -> str:
    """Give their mean with its 95% interval, by Student's t."""
    low, high = stats.ttest_1samp(differences, 0).confidence_interval()
    return interval((low + high) / 2, (high - low) / 2)
