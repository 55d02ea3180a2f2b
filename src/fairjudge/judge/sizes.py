"""How large the jury and the pool of candidates are, and how `--tune` chooses m and ω (B.11)."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fairjudge.core.arrays import Ints
from fairjudge.errors import InputError
from fairjudge.judge.search.diversity import candidate_count
from fairjudge.model.problem import Setup
from fairjudge.settings import Options

_USUAL_JURY_SIZE = 25
_SMALLEST_CELL = 5
_USUAL_SHARE = "3%"
_FEWEST_CANDIDATES = 50
_GAIN = 0.01
_ACCURACY_SLACK = 0.03


@dataclass(frozen=True)
class Sizes:
    """`jury_size` is for each cell, and `jurors` in all."""

    jury_size: int
    jury_groups: list[int]
    jurors: int
    candidates: int
    warnings: list[str]


def choose_sizes(setup: Setup) -> Sizes:
    """A built-in data set gets the paper's sizes or an error. A user's table gets what fits."""
    settings, train, labels = setup.settings, setup.train, setup.label_names
    is_built_in = setup.paper_jury_size is not None
    cells = setup.cell_counts
    smallest = cells.min(axis=1)

    def shortfall(group: Any) -> str:
        label = int(cells[group].argmin())
        named = label if is_built_in else labels[label]
        return f"group {train.group_names[group]} with label {named} has {smallest[group]}"

    wanted = settings.jury_size or setup.paper_jury_size
    floor = min(wanted or _SMALLEST_CELL, _SMALLEST_CELL)
    seated: Ints = np.flatnonzero(smallest >= floor)
    if is_built_in or len(seated) < 2:
        # Without this group, too few would be left.
        needed = smallest.argmin() if is_built_in else np.argsort(-smallest, kind="stable")[1]
        seated = np.flatnonzero(smallest >= smallest[needed])
    tightest = seated[smallest[seated].argmin()]
    rows = int(smallest[tightest])
    size = wanted or min(max(rows, floor), _USUAL_JURY_SIZE)
    if rows < size:
        lower = f"Lower --jury-size to {rows}, or use" if rows else "Use"
        raise InputError(
            f"The jury needs {size} training rows from each cell, but {shortfall(tightest)}. {lower} "
            "more rows: raise --max-train-rows, or merge small groups with --decode or --bins."
        )

    warnings = [
        f"A group is left off the jury, which needs {floor} training rows from each cell: "
        f"{shortfall(group)}. The search ignores its gap; the test still measures it."
        for group in np.setdiff1d(np.arange(len(cells)), seated)
    ]
    if not wanted and size < _USUAL_JURY_SIZE:
        warnings.append(
            f"The jury has {size} rows from each cell instead of {_USUAL_JURY_SIZE}, because "
            f"{shortfall(tightest)} training rows. A small jury judges less reliably."
        )
    jurors = size * len(seated) * cells.shape[1]
    count = _candidates(settings, len(train.texts) - jurors, own_table=not is_built_in)
    return Sizes(size, seated.tolist(), jurors, count, warnings)


def _candidates(settings: Options, available: int, *, own_table: bool) -> int:
    count = candidate_count(settings.candidates or _USUAL_SHARE, available)
    if own_table and settings.candidates is None:
        count = max(count, min(_FEWEST_CANDIDATES, available))
    if count > available:
        raise InputError(
            f"--candidates is {count}, but only {available} training rows lie outside the jury. "
            "Lower --candidates or --jury-size, or use more training rows."
        )
    if settings.k > count:
        fix = "raise --candidates" if count < available else "lower --jury-size"
        raise InputError(
            f"-k is {settings.k}, but there are only {count} candidates, out of {available:,} "
            f"training rows outside the jury. Lower -k or {fix}."
        )
    return count


def jury_sizes_to_try(setup: Setup) -> list[int]:
    """For `--tune`: in rising order, as far as the cells allow. A given --jury-size is the only one."""
    settings = setup.settings
    if len(set(setup.validation.cells.tolist())) < setup.shape[0] * setup.shape[1]:
        raise InputError(
            "--tune needs validation rows of every group and label. Use more data, or raise "
            "--max-validation-rows."
        )
    possible: list[int] = []
    for size in [settings.jury_size] if settings.jury_size else sorted({*settings.tune_jury_sizes}):
        try:
            choose_sizes(replace(setup, settings=settings.model_copy(update={"jury_size": size})))
            possible.append(size)
        except InputError:
            if not possible:
                raise
    return possible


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
