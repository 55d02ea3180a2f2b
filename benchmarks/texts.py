"""`fit` on five tasks of text, beside zero-shot entailment, a regression on e5, and SetFit.

    pip install setfit
    python -m benchmarks.texts [--tasks ...] [--contenders ...] [--sizes ...] [--draws ...]

Each fit adds a line to recorded/texts.csv, and one that is there already is not made again. At the
end, the record's means are printed. What the models compute is stored, so further draws are cheap.
"""

import argparse
import tempfile
from collections.abc import Callable
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score

from benchmarks.support.tables import markdown
from benchmarks.support.tasks import first_labelled
from benchmarks.support.texts import TASKS, joined, rows_of
from fairjudge.classifier import Classifier
from fairjudge.connectors.models.opening import OpenModels
from fairjudge.connectors.store.workspace import Workspace
from fairjudge.connectors.tables.typed import read_frame
from fairjudge.fitting.in_memory import fit_in_memory
from fairjudge.fitting.job import Job
from fairjudge.progress import quiet
from fairjudge.settings import Options, Settings
from fairjudge.settings.declaring import parse

RECORD = Path(__file__).parent / "recorded" / "texts.csv"
WORKSPACE = Path("fairjudge-workspace/texts").resolve()
_KEY = ["task", "labels", "draw", "contender"]
_COLUMNS = [*_KEY, "accuracy", "estimate", "low", "high", "readers"]
_MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
_MODELS = OpenModels()

Answered = tuple[Any, dict[str, Any]]
"""The answers to the test rows, and what else there is to record."""


def with_fit(name: str, pool: pd.DataFrame, draw: int, *, defines: bool, **given: Any) -> Answered:
    task = TASKS[name]
    given |= {"source": "pool", "defaults": "fit", "label": "label", "group": "group"}
    given |= {"max_gap": task.max_gap, "seed": draw, "workspace": WORKSPACE}
    if len(task.definitions) == 2:
        given["positive"] = list(task.definitions)[1]
    if defines:
        given["define"] = task.definitions
    job = Job(parse(Settings, given), _MODELS, Workspace(WORKSPACE))
    with quiet():
        fitted = fit_in_memory(job, read_frame(pool))
        classifier = Classifier(fitted.saved, open_models=_MODELS, workspace=WORKSPACE)
        answers = classifier.predict(rows_of(name)[1])["answer"].fillna("")
    result = fitted.result
    low, high = result["intervals"]["balanced_accuracy"] or (None, None)
    found = {"estimate": result["metrics"]["balanced_accuracy"], "low": low, "high": high}
    return answers, found | {"readers": " ".join(fitted.saved.roles)}


def with_entailment(name: str, pool: pd.DataFrame, draw: int) -> Answered:
    """Give the label whose definition has the highest odds. No label is used."""
    task = TASKS[name]
    settings = Options()
    if not task.is_english:
        settings = Options(entailment_model="MoritzLaurer/mDeBERTa-v3-base-mnli-xnli")
    texts, sentences = joined(name, rows_of(name)[1]), list(task.definitions.values())
    odds = _MODELS.entailment(settings).stored(Workspace(WORKSPACE), texts, sentences)
    return np.take(list(task.definitions), odds.argmax(axis=1)), {}


def with_embeddings(name: str, pool: pd.DataFrame, draw: int) -> Answered:
    """Fit a balanced regression on e5, with the prefix that its card asks for. It is English only."""
    model, prefix = "intfloat/e5-small-v2", "query: "
    if not TASKS[name].is_english:
        model, prefix = _MULTILINGUAL, ""
    embedder = _MODELS.embedder(Options(embedder=model))

    def vectors(rows: pd.DataFrame) -> Any:
        return embedder.stored(Workspace(WORKSPACE), [prefix + t for t in joined(name, rows)])

    known = pool.dropna(subset="label")
    head = LogisticRegression(class_weight="balanced", max_iter=1000)
    return head.fit(vectors(known), known["label"]).predict(vectors(rows_of(name)[1])), {}


def with_setfit(name: str, pool: pd.DataFrame, draw: int) -> Answered:
    """Train SetFit with its defaults, and a balanced head."""
    from datasets import Dataset
    from setfit import SetFitModel, Trainer, TrainingArguments

    body = "sentence-transformers/paraphrase-mpnet-base-v2"
    model = SetFitModel.from_pretrained(
        body if TASKS[name].is_english else _MULTILINGUAL, head_params={"class_weight": "balanced"}
    )
    known = pool.dropna(subset="label")
    rows = Dataset.from_dict({"text": joined(name, known), "label": known["label"]})
    with tempfile.TemporaryDirectory() as folder:
        given = TrainingArguments(folder, seed=draw, report_to="none", save_strategy="no")
        Trainer(model, given, rows).train()
    return model.predict(joined(name, rows_of(name)[1])), {}


CONTENDERS: dict[str, Callable[[str, pd.DataFrame, int], Answered]] = {
    "fit": partial(with_fit, defines=True),
    "fit-undefined": partial(with_fit, defines=False),
    "fit-no-model": partial(with_fit, defines=True, model=None),
    "entailment": with_entailment,
    "embeddings": with_embeddings,
    "setfit": with_setfit,
}
_NEED_LABELS = ("fit-undefined", "embeddings", "setfit")


def with_labels(name: str, count: int, draw: int) -> pd.DataFrame:
    """Keep the labels of `count` random rows of the pool, and of more until each class has two."""
    pool = rows_of(name)[0]
    order = np.random.default_rng(draw).permutation(len(pool))
    kept = first_labelled(pool["label"], order, count) if count else []
    return pool.assign(label=pool["label"].where(pool.index.isin(kept)))


def read_record() -> pd.DataFrame:
    return pd.read_csv(RECORD) if RECORD.exists() else pd.DataFrame(columns=_COLUMNS)


def record(name: str, count: int, draw: int, contender: str) -> None:
    key = dict(zip(_KEY, (name, count, draw, contender), strict=True))
    if key in read_record()[_KEY].to_dict("records") or (contender in _NEED_LABELS and not count):
        return
    answers, found = CONTENDERS[contender](name, with_labels(name, count, draw), draw)
    accuracy = balanced_accuracy_score(rows_of(name)[1]["label"], answers)
    line = pd.DataFrame([key | found | {"accuracy": accuracy}], columns=_COLUMNS)
    line.to_csv(RECORD, mode="a", header=not RECORD.exists(), index=False, float_format="%.4g")
    print(line.round(3).to_string(header=False, index=False), flush=True)


def table_of_means(lines: pd.DataFrame) -> str:
    """`Covered` is the share of the fits whose interval holds the accuracy on the test rows."""
    rows = []
    for (name, count, contender), same in lines.groupby(["task", "labels", "contender"]):
        row = {"Task": name, "Labels": count, "Contender": contender, "Draws": len(same)}
        row |= {"Accuracy": f"{same['accuracy'].mean():.3f}", "Estimate": "", "Covered": ""}
        if len(judged := same.dropna(subset="low")):
            row["Estimate"] = f"{judged['estimate'].mean():.3f}"
            row["Covered"] = (
                f"{judged['accuracy'].between(judged['low'], judged['high']).mean():.0%}"
            )
        rows.append(row)
    return markdown(rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--tasks", nargs="*", choices=TASKS, default=list(TASKS))
    usual = ["fit", "entailment", "embeddings", "setfit"]
    parser.add_argument("--contenders", nargs="+", choices=CONTENDERS, default=usual)
    parser.add_argument("--sizes", nargs="+", type=int, help="numbers of labels")
    parser.add_argument("--draws", nargs="+", type=int, default=list(range(100, 105)))
    given = parser.parse_args()
    for name in given.tasks:
        for contender, count in product(given.contenders, given.sizes or TASKS[name].sizes):
            # Without labels, nothing is drawn.
            for draw in given.draws if count and contender != "entailment" else given.draws[:1]:
                record(name, count, draw, contender)
    print(table_of_means(read_record()))


if __name__ == "__main__":
    main()
