"""How far a new number may lie from those that a run saw, and still be answered."""

import numpy as np

from fairjudge.core.arrays import Floats

_MOST_SPANS = 4
_ROWS_THAT_SETTLE_A_SIGN = 50
_TWENTY_YEARS = 7300
_ROUND_NUMBERS = np.array([1, 1.5, 2, 3, 4, 5, 6, 8, 10])


def plausible_numbers(numbers: Floats) -> tuple[float, float]:
    """Widen the range by its own span, or by more if it has a long tail.

    The ends are round numbers, so that they give away no one's value.
    """
    lowest, lower_quartile, upper_quartile, highest = np.quantile(numbers, [0, 0.25, 0.75, 1])
    span = highest - lowest
    usual_span = max(8 * (upper_quartile - lower_quartile), span / _MOST_SPANS)
    spans = span / usual_span if span > usual_span else 1
    margin = max(spans * span, abs(lowest) / 2, abs(highest) / 2)
    low = lowest - margin
    high = highest + margin
    if lowest >= 0 and len(numbers) >= _ROWS_THAT_SETTLE_A_SIGN:
        is_far_from_zero = lowest >= max(10, highest / 100)
        low = lowest / 10 if is_far_from_zero else 0
    return _rounded(low), _rounded(high)


def plausible_days(days: Floats) -> tuple[float, float]:
    """Do the same for dates. New rows are usually newer, so the margin is many years."""
    margin = max(np.ptp(days), _TWENTY_YEARS)
    return round(float(days.min() - margin), -3), round(float(days.max() + margin), -3)


def _rounded(number: float) -> float:
    if not number:
        return 0.0
    choices = np.sign(number) * _ROUND_NUMBERS * 10 ** np.floor(np.log10(abs(number)))
    return float(f"{choices[np.abs(choices - number).argmin()]:.2g}")
