"""What a jury gains in `fit`, against a random choice: among wordings, and among demonstrations.

    python -m benchmarks.jury wordings demonstrations

Each draw adds a line to recorded/jury.csv, and one that is there already is not made again. What the
models compute is stored, so further draws are cheap. The jury was tuned on draws under 100, without
the texts' test rows.
"""

import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.support.fitting import fitting
from benchmarks.support.tables import markdown, with_interval
from benchmarks.support.tasks import Task, first_labelled, load_task
from benchmarks.support.texts import FURTHER_WORDINGS, TASKS, short_rows_of
from fairjudge.core.fairness.metrics import count_metrics, tally
from fairjudge.core.rows import round_robin
from fairjudge.model.blend.drafts import Drafter
from fairjudge.model.blend.gaps import Sample
from fairjudge.model.blend.jury import jury_score
from fairjudge.model.blend.learning import learn, taught
from fairjudge.model.blend.prompting import with_model
from fairjudge.model.blend.weighing import weigh
from fairjudge.progress import quiet

RECORD = Path(__file__).parent / "recorded" / "jury.csv"
FOLDER = Path("fairjudge-workspace/jury")
_COLUMNS = ["choice", "task", "labels", "draw", "accuracy", "gap", "random_accuracy", "random_gap"]
_SETS, _SHOWN, _ADULT_ROWS = 5, 4, 600

Draws = Iterator[tuple[tuple[str, int, int], Callable[[], list[float]]]]
"""A task, a number of labels and a draw, with what measures the jury's choice and a random one."""


def _fit_with(name: str, count: int, draw: int, define: dict[str, list[str]]) -> list[float]:
    pool, test = short_rows_of(name)
    task = Task("label", list(define)[1], TASKS[name].max_gap, pool, pool, test)
    order = np.random.default_rng(draw).permutation(len(pool))
    labelled = first_labelled(pool["label"], order, count) if count else order[:0]
    with quiet(), fitting(task, labelled, FOLDER, seed=draw, model=None, define=define) as on:
        rows = on.as_rows(test)
        return list(on.figures(on.answers(on.classifier(), rows), rows).values())


def wordings() -> Draws:
    """Each of the nine pairs of wordings is the random choice equally often."""
    for count, name in product((16, 64, 0), FURTHER_WORDINGS):
        every = {
            label: [first, *FURTHER_WORDINGS[name][label]]
            for label, first in TASKS[name].definitions.items()
        }
        pairs = list(product(*every.values()))
        for draw in range(200, 218 if count else 209):
            one = {label: [own] for label, own in zip(every, pairs[draw % 9], strict=True)}
            key = name, count, draw
            yield key, lambda k=key, a=every, b=one: _fit_with(*k, a) + _fit_with(*k, b)


def demonstrations() -> Draws:
    """Five sets teach a head each, as in `fit`, without a limit. Its unlabelled rows test it."""
    task = load_task("adult")
    task = replace(task, train=task.train[-_ADULT_ROWS - _SETS * _SHOWN :].reset_index(drop=True))
    with fitting(task, np.arange(len(task.train)), FOLDER, dtype="int8") as on:
        problem = on.problem.as_read()
        drafter = Drafter(problem)
        shown = round_robin(problem.order, problem.train.labels)[: _SETS * _SHOWN]
        rows = np.setdiff1d(problem.order, shown)
        sets = map(np.random.default_rng(0).permutation, np.split(shown, _SETS))
        answers = [drafter.prompted(own, rows) for own in sets]
    table = [block.at(rows) for block in drafter.table.blocks]
    labels, groups, places = drafter.labels[rows], drafter.groups[rows], np.arange(len(rows))

    def measure(count: int, draw: int) -> list[float]:
        known, test = np.split(np.random.default_rng(draw).permutation(places), [count])
        offsets, scores, figures = -np.log(np.bincount(labels[known]) + 1.0), [], []
        for own in answers:
            blocks = [block.at(known) for block in with_model(table, own.margins, own.states)]
            held_out = weigh(blocks, labels[known], 2).held_out
            jury = Sample.of(held_out, groups[known], labels[known])
            scores.append(jury_score(jury, held_out + offsets, problem.limits))
            logits = learn(taught(table, places, own.margins), known, labels[known], 2).logits
            given = (logits + offsets).argmax(axis=1)[test]
            found = count_metrics(tally(groups[test], labels[test], given, (2, 2)))
            figures.append([found["balanced_accuracy"], found["dp_gap"]])
        return [*figures[np.argmax(scores)], *np.mean(figures, axis=0)]

    for count, draw in product((32, 64), range(100, 130)):
        yield ("adult", count, draw), lambda count=count, draw=draw: measure(count, draw)


def record(choice: str) -> None:
    done = set(pd.read_csv(RECORD, index_col=_COLUMNS[:4]).index) if RECORD.exists() else set()
    for key, measure in {"wordings": wordings, "demonstrations": demonstrations}[choice]():
        if (choice, *key) not in done:
            line = pd.DataFrame([[choice, *key, *measure()]], columns=_COLUMNS)
            line.to_csv(
                RECORD, mode="a", header=not RECORD.exists(), index=False, float_format="%.4g"
            )


def table_by(lines: pd.DataFrame, keys: list[str]) -> str:
    rows = []
    for values, same in lines.groupby(keys):
        row = dict(zip(keys, values, strict=True)) | {"draws": len(same)}
        for name in ("accuracy", "gap"):
            row[f"random: {name}"] = f"{same[f'random_{name}'].mean():.3f}"
            row[f"jury less it: {name}"] = with_interval(same[name] - same[f"random_{name}"])
        rows.append(row)
    return markdown(rows)


if __name__ == "__main__":
    for part in sys.argv[1:]:
        record(part)
    for keys in (["choice"], ["choice", "task"], ["choice", "labels"]):
        print(table_by(pd.read_csv(RECORD), keys))
