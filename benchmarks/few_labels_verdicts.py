"""How often a cross-validated fit says "met" wrongly, and how often its interval holds the truth.

    python -m benchmarks.few_labels_verdicts [TRIALS]

Each trial draws a small table from Adult, and fits it without a language model. The truth is what
the fitted classifier does on the 26,000 or more rows that were not drawn.
"""

import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from benchmarks.support.fitting import job_for
from benchmarks.support.tasks import Task, first_labelled, load_task
from fairjudge.classifier import Classifier
from fairjudge.core.fairness.metrics import GAP_OF, count_metrics, tally
from fairjudge.fitting.in_memory import fit_in_memory
from fairjudge.progress import quiet


class Case(NamedTuple):
    labels: int
    rows: int
    fairness: str
    max_gap: float


# With 400 rows the fit often misses the limit. With 3,000 the verdict is often "met".
CASES = (
    Case(16, 400, "demographic-parity", 0.1),
    Case(60, 400, "demographic-parity", 0.1),
    Case(400, 400, "equal-opportunity", 0.2),
    Case(60, 3000, "demographic-parity", 0.06),
)


def trial(task: Task, case: Case, seed: int, folder: Path) -> dict[str, float]:
    drawn = task.train.sample(case.rows, random_state=seed)
    small = replace(task, train=drawn.reset_index(drop=True))
    labelled = first_labelled(small.train[task.label], np.arange(case.rows), case.labels)
    settings = {"model": None, "fairness": case.fairness, "max_gap": case.max_gap}
    others = task.train.drop(drawn.index)
    with quiet():
        fitted = fit_in_memory(job_for(small, labelled, folder, **settings))
        answers = Classifier(fitted.saved, anyway=True).predict(others)["prediction"]
    answers = answers.fillna(0).to_numpy(np.int64)
    groups = np.unique(others["group"], return_inverse=True)[1]
    labels = (others[task.label] == task.positive).to_numpy(np.int64)
    metrics = count_metrics(tally(groups, labels, answers, (2, 2)))
    truth = {"accuracy": metrics["balanced_accuracy"], "gap": metrics[GAP_OF[case.fairness]]}
    low, high = (fitted.result["held_out"] or fitted.result)["intervals"]["balanced_accuracy"]
    confirmation = fitted.result["confirmation"]
    is_met, is_over = confirmation["verdict"] == "met", truth["gap"] > case.max_gap
    return {
        "truly over the limit": is_over,
        "met": is_met,
        "wrongly met": is_met and is_over,
        "gap above its bound": truth["gap"] > confirmation["high"],
        "accuracy within its interval": low <= truth["accuracy"] <= high,
    }


if __name__ == "__main__":
    adult, trials = load_task("adult"), int(sys.argv[1]) if sys.argv[1:] else 100
    # The width of the accuracy's interval was chosen on the seeds under 100.
    for case in CASES:
        with tempfile.TemporaryDirectory() as temporary:
            found = [trial(adult, case, seed, Path(temporary)) for seed in range(100, 100 + trials)]
        print(case, pd.DataFrame(found).mean().round(3).to_dict(), flush=True)
