"""A simulation of watched scoring: false alarms over steady years, and faults in a first batch.

    python -m benchmarks.batches [YEARS]

A scorecard is fitted to 12,000 of Adult's rows, and the other rows are the population. Each year
draws from them the rows that stand for the fit's, and then 365 batches. For the gap, the groups'
selection rates are set apart by exactly the limit, which is the worst steady case, or by twice it.
"""

import sys
from importlib.resources import files

import numpy as np
import pandas as pd
import polars as pl

from benchmarks.support.tables import markdown
from fairjudge.classifier import Classifier
from fairjudge.connectors.models.opening import OpenModels
from fairjudge.connectors.tables.typed import read_frame
from fairjudge.core.arrays import Floats
from fairjudge.core.fairness.limits import Limits
from fairjudge.fitting.in_memory import fit_in_memory
from fairjudge.fitting.job import Job
from fairjudge.refreshing.reference import SCORE, Reference
from fairjudge.settings import Settings
from fairjudge.verdicts.drift import UsualColumn, batches_over_limit, changes_in

_COLUMNS = {0: "age", 3: "education", 5: "marital", 6: "job", 9: "sex", 10: "gain", 12: "hours"}
_TASK = {"label": "income", "positive": ">50K", "group": "sex", "defaults": "fit", "model": None}
_CASES = [(200, 1000, 0.05), (12_000, 5000, 0.1), (12_000, 15_000, 0.05)]
"""The fit's rows, a batch's rows, and the limit."""
_DAYS = 365


class Population:
    def __init__(self) -> None:
        adult = files("fairjudge") / "connectors/datasets/data/adult/adult.data.gz"
        names = _COLUMNS | {14: "income"}
        census = pd.read_csv(adult, header=None, skipinitialspace=True, usecols=list(names))
        census = census.rename(columns=names)
        job = Job(Settings(source="adult.csv", **_TASK), OpenModels([]))
        self.saved = fit_in_memory(job, read_frame(census[:12_000])).saved
        self.rows = census[12_000:].reset_index(drop=True)
        self.grid = read_frame(self.rows)
        self.answers = Classifier(self.saved).predict(self.rows)

    def counts(self, rng: np.random.Generator, rows: int, gap: float) -> Floats:
        """Draw a batch's answers by group, with men's selection rate `gap` above women's."""
        men = rng.binomial(rows, (self.rows["sex"] == "Male").mean())
        sizes = np.array([rows - men, men])
        selected = rng.binomial(
            sizes, self.answers["prediction"].mean() + np.array([-gap, gap]) / 2
        )
        counts = np.zeros((2, 2, 3))
        counts[:, 0, :2] = np.column_stack([sizes - selected, selected])
        return counts


def one_year(
    population: Population, seed: int, fit_rows: int, batch_rows: int, limit: float
) -> dict[str, float]:
    rng = np.random.default_rng([seed, fit_rows, batch_rows])
    rows = population.rows
    scores = population.answers["score"].to_numpy(float)
    fitted = rng.integers(len(rows), size=fit_rows)
    cells = read_frame(rows.iloc[fitted]).columns
    reference = Reference(
        population.saved, {n: pl.Series(c) for n, c in cells.items()}, ["sex"], None
    )
    usual = reference.columns | {SCORE: UsualColumn(scores[fitted], "score")}
    values = reference.values_of(population.grid) | {SCORE: scores}
    limits = Limits("dp_gap", limit)

    def is_broken(batch: pd.DataFrame) -> bool:
        return bool(
            reference.fault_among(changes_in(usual, reference.values_of(read_frame(batch))))
        )

    history: list[Floats] = []
    has_false_alarm = False
    for _ in range(_DAYS):
        drawn = rng.integers(len(rows), size=batch_rows)
        changes = changes_in(usual, {name: column[drawn] for name, column in values.items()})
        history.append(population.counts(rng, batch_rows, limit))
        has_changed = any(change.has_drifted or change.fault for change in changes.values())
        has_false_alarm |= has_changed or bool(batches_over_limit(history, limits))

    # The faults come after a month without a gap, which hides a new one the most.
    history = [population.counts(rng, batch_rows, 0) for _ in range(30)]
    days = 0
    while days < _DAYS and not (days and batches_over_limit(history, limits)):
        history.append(population.counts(rng, batch_rows, 2 * limit))
        days += 1
    batch = rows.iloc[drawn]
    emptied = rng.choice(population.saved.needed_columns)
    return {
        "Years with a false alarm": has_false_alarm,
        "Cents": is_broken(batch.assign(gain=100 * batch["gain"])),
        "An emptied column": is_broken(batch.assign(**{emptied: None})),
        "Twice the limit": days == 1,
        "days": days,
    }


if __name__ == "__main__":
    years = int(sys.argv[1]) if len(sys.argv) > 1 else 60
    population = Population()
    table = []
    for case in _CASES:
        results = pd.DataFrame(one_year(population, seed, *case) for seed in range(years))
        days = results.pop("days").median()
        sizes = dict(zip(["The fit's rows", "A batch's rows", "Limit"], case, strict=True))
        shares = {name: f"{share:.0%}" for name, share in results.mean().items()}
        table.append(
            {name: f"{size:,}" for name, size in sizes.items()}
            | shares
            | {"Median batches until that": f"{days:g}"}
        )
        print(table[-1], file=sys.stderr)
    print(markdown(table))
