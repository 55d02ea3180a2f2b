"""How often the verdicts and the intervals are wrong, and how often they reach a decision.

    python -m benchmarks.verdicts [TRIALS]

The answers are simulated, so the truth is known. Each rate of error is taken where it is hardest to
keep low: for a classifier whose true gap or ratio lies right on the limit.
"""

import sys
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from fairjudge.core.fairness.limits import NO_GAP_LIMIT, Limits
from fairjudge.documents import Confirmation
from fairjudge.verdicts.answers import Answers, weights_of
from fairjudge.verdicts.evaluation import evaluate
from fairjudge.verdicts.gate import decide
from fairjudge.verdicts.limits import MET, NOT_MET, confirm, evidence_of
from fairjudge.verdicts.paired import RunAnswers, paired_differences
from fairjudge.verdicts.shift import Part, disagreements

_TRUE_POSITIVE_RATE = 0.6
_WORSE_BY = 0.1


@dataclass(frozen=True)
class Case:
    """The first group is the one that a classifier treats differently."""

    title: str
    people: tuple[int, ...]
    limits: Limits
    base_rate: float = 0.4
    false_positive_rate: float = 0.1
    most_rows: int = 1
    """Of one person, whose rows all have the same label and answer."""

    def chances(self, unfairness: float, loss: float = 0) -> np.ndarray:
        """(groups, labels), of the answer 1. An `unfairness` of 1 lies right on the limit."""
        found = np.tile([self.false_positive_rate, _TRUE_POSITIVE_RATE], (len(self.people), 1))
        found[:, 1] -= 2 * loss
        if self.limits.min_ratio:
            found[0] *= self.limits.min_ratio**unfairness
        else:
            found[0] += unfairness * self.limits.max_gap
        return found.clip(0, 1)

    def truth(self, unfairness: float) -> dict[str, float]:
        chances, share = self.chances(unfairness), np.array(self.people) / sum(self.people)
        rates = chances @ [1 - self.base_rate, self.base_rate]
        gaps = {
            "dp_gap": np.ptp(rates),
            "opportunity_gap": np.ptp(chances[:, 1]),
            "fpr_gap": np.ptp(chances[:, 0]),
            "eo_gap": np.ptp(chances, axis=0).max(),
        }
        return {
            self.limits.gap: gaps[self.limits.gap],
            "dp_ratio": rates.min() / rates.max(),
            "balanced_accuracy": (share @ (chances[:, 1] - chances[:, 0]) + 1) / 2,
        }


def _gap(limit: float, metric: str = "dp_gap") -> Limits:
    return Limits(metric, limit)


_RATIO = Limits("dp_gap", NO_GAP_LIMIT, min_ratio=0.8)
CASES = (
    Case("2 groups of 1,000", (1000, 1000), _gap(0.1)),
    Case("2 groups of 100", (100, 100), _gap(0.2)),
    Case("5 people against 1,000", (5, 1000), _gap(0.3)),
    Case("20 against 1,000, 5% selected", (20, 1000), _gap(0.2), 0.05, 0.02),
    Case("5 groups of 500", (500,) * 5, _gap(0.1)),
    Case("20 groups of 500", (500,) * 20, _gap(0.15)),
    Case("20 groups of 5 to 100", tuple(range(5, 105, 5)), _gap(0.3)),
    Case("2 groups of 5,000, 1.5% selected, ratio", (5000, 5000), _RATIO, 0.02, 0.003),
    Case("2 groups of 1,000, ratio", (1000, 1000), _RATIO),
    Case("2 groups of 500, 1 to 30 rows a person", (500, 500), _gap(0.1), most_rows=30),
    Case("2 groups of 1,000, ΔEO", (1000, 1000), _gap(0.15, "eo_gap")),
    Case("10 groups of 50, ΔEO", (50,) * 10, _gap(0.3, "eo_gap")),
    Case("2 groups of 1,000, ΔTPR", (1000, 1000), _gap(0.15, "opportunity_gap")),
    Case("2 groups of 1,000, ΔFPR", (1000, 1000), _gap(0.1, "fpr_gap")),
    Case("5 groups of 100, 2% false positives, ΔFPR", (100,) * 5, _gap(0.15, "fpr_gap"), 0.4, 0.02),
)


class Draw:
    """One table, which any number of classifiers may answer."""

    def __init__(self, case: Case, rng: np.random.Generator) -> None:
        self._case, self._rng = case, rng
        self._groups = np.repeat(np.arange(len(case.people)), case.people)
        self._labels = (rng.random(len(self._groups)) < case.base_rate).astype(np.int64)
        rows = rng.integers(1, case.most_rows + 1, len(self._groups))
        self._people = np.repeat(np.arange(len(rows)), rows)
        self._weights = weights_of(self._people)
        self._has_part = (rng.random(len(rows)) < 0.2)[self._people]

    def answers(self, unfairness: float, loss: float = 0) -> Answers:
        chances = self._case.chances(unfairness, loss)[self._groups, self._labels]
        given = (self._rng.random(len(chances)) < chances).astype(np.int64)
        names = [str(group) for group in range(len(self._case.people))]
        groups, labels, given = (own[self._people] for own in (self._groups, self._labels, given))
        return Answers(groups, labels, given, names, "01", self._weights)

    def verdict(self, answers: Answers) -> Confirmation:
        """A random fifth of the people is checked against the rest, as labelled rows would be."""
        limits = self._case.limits
        of_parts = list(disagreements(answers, [Part("labelled", self._has_part)], limits))
        return confirm(evidence_of(answers), limits, None, of_parts)


def verdicts(case: Case, rng: np.random.Generator) -> dict[str, bool]:
    draw = Draw(case, rng)
    fair, on_it, twice = (draw.verdict(draw.answers(unfairness)) for unfairness in (0, 1, 2))
    worse = draw.verdict(draw.answers(0, _WORSE_BY)) | {"verdict": MET}
    return {
        'False "met"': on_it["verdict"] == MET,
        "Wrong veto": on_it["verdict"] == NOT_MET,
        "Wrong replacement": decide(worse, on_it, 0)["severity"] == "good",
        '"Met" with no gap': fair["verdict"] == MET,
        '"Not met" at twice the limit': twice["verdict"] == NOT_MET,
    }


def intervals(case: Case, rng: np.random.Generator) -> dict[str, bool | None]:
    """Whether each misses the truth."""
    draw, gap = Draw(case, rng), case.limits.gap
    fair, unfair = draw.answers(0), draw.answers(1)
    found: dict[str, bool | None] = {}
    for title, answers, truth in (("none", fair, case.truth(0)), ("some", unfair, case.truth(1))):
        ends = evaluate(answers).intervals
        found[f"Gap, if {title}"] = _misses(ends[gap], truth[gap])
    found["Ratio"] = _misses(ends["dp_ratio"], truth["dp_ratio"])
    found["Bal. accuracy"] = _misses(ends["balanced_accuracy"], truth["balanced_accuracy"])
    first = RunAnswers(
        np.arange(len(fair)), fair.groups, fair.labels, fair.predictions, fair.weights
    )
    paired = paired_differences([(first, replace(first, predictions=unfair.predictions))], [gap])
    found["Paired gaps"] = _misses(paired[gap][1:], -truth[gap]) if paired else None
    return found


def _misses(ends: list[float] | tuple[float, ...] | None, truth: float) -> bool | None:
    return None if ends is None else not ends[0] - 1e-9 <= truth <= ends[1] + 1e-9


def rates(trial: Callable[..., dict], case: Case, trials: int, seed: int = 0) -> dict[str, float]:
    """How often each outcome came about, among the trials that had it at all."""
    rng = np.random.default_rng([seed, CASES.index(case)])
    found = [trial(case, rng) for _ in range(trials)]
    return {
        name: float(np.mean([one[name] for one in found if one[name] is not None] or np.nan))
        for name in found[0]
    }


if __name__ == "__main__":
    count = int(sys.argv[1]) if sys.argv[1:] else 1000
    for part in (verdicts, intervals):
        for case in CASES:
            measured = rates(part, case, count, seed=1)
            if case is CASES[0]:
                print(
                    f"\n| People | Limit | {' | '.join(measured)} |\n{'|---' * (2 + len(measured))}|"
                )
            limit = case.limits.min_ratio or case.limits.max_gap
            shares = " | ".join(f"{share:.1%}" for share in measured.values())
            print(f"| {case.title} | {limit:g} | {shares} |", flush=True)
