"""The paper's rules for choosing m and ω from results on the validation split (B.11)."""

from dataclasses import dataclass

_GAIN = 0.01
_ACCURACY_SLACK = 0.03


@dataclass(frozen=True)
class Trial:
    """One setting that `--tune` tried, and its figures on the validation rows."""

    jury_size: int
    omega: float
    accuracy: float
    gap: float
    collapsed: bool


def improves(smaller: Trial, larger: Trial) -> bool:
    """Whether a larger jury gained at least 1%, relatively, in accuracy or in the gap."""
    gains = (larger.accuracy - smaller.accuracy, smaller.gap - larger.gap)
    bases = (smaller.accuracy, smaller.gap)
    return any(gain > 0 and gain >= _GAIN * base for gain, base in zip(gains, bases, strict=True))


def best_omega(trials: list[Trial]) -> Trial:
    """The lowest gap within 3 points of the best accuracy; of equals, the more accurate."""
    floor = max(trial.accuracy for trial in trials) - _ACCURACY_SLACK - 1e-12
    return min((t for t in trials if t.accuracy >= floor), key=lambda t: (t.gap, -t.accuracy))
