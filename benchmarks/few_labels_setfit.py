"""SetFit on the same labels and test rows as `benchmarks.few_labels`, into the same record.

    pip install setfit
    python -m benchmarks.few_labels_setfit

It fine-tunes the embedder that `fit` reads, with SetFit's defaults but for a cap on the steps.
"""

import tempfile
import time
from functools import partial

import pandas as pd
from datasets import Dataset
from setfit import SetFitModel, Trainer, TrainingArguments
from sklearn.metrics import balanced_accuracy_score

from benchmarks.few_labels import DRAWS, Figures, labelled_rows, record
from benchmarks.support.tasks import load_task
from fairjudge.settings import FIT_DEFAULTS

# With 32 labels, its one pass over all pairs takes fewer. With 128 it would take about 700.
_MOST_STEPS = 100


def with_setfit(name: str, draw: int, count: int) -> Figures:
    task = load_task(name)
    known, test = task.train.loc[labelled_rows(name, draw, count)], task.test

    def texts(rows: pd.DataFrame) -> list[str]:
        return rows[task.columns].agg(". ".join, axis=1).tolist()

    started = time.process_time()
    # As for the other methods, both labels count equally.
    model = SetFitModel.from_pretrained(
        FIT_DEFAULTS["embedder"], head_params={"class_weight": "balanced"}
    )
    rows = Dataset.from_dict({"text": texts(known), "label": known[task.label] == task.positive})
    with tempfile.TemporaryDirectory() as folder:
        steps = _MOST_STEPS if count > 32 else -1
        given = TrainingArguments(
            folder, max_steps=steps, seed=draw, report_to="none", save_strategy="no"
        )
        Trainer(model, given, rows).train()
    seconds, answers = time.process_time() - started, pd.Series(model.predict(texts(test)).tolist())
    rates = answers.groupby(test["group"]).mean()
    accuracy = balanced_accuracy_score(test[task.label] == task.positive, answers)
    yield "SetFit", {"accuracy": accuracy, "gap": rates.max() - rates.min(), "seconds": seconds}


if __name__ == "__main__":
    for name, count in (("reviews", 32), ("bios", 32), ("reviews", 128)):
        for draw in DRAWS:
            key = {"part": "setfit", "task": name, "labels": count, "draw": draw}
            record(key, partial(with_setfit, name, draw, count))
