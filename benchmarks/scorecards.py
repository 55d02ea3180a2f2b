"""`fit` against Fairlearn and OxonFair under a limit on the gap, on unseen rows of five data sets.

    pip install oxonfair
    python -m benchmarks.scorecards [--tasks ...] [--contenders ...] [--draws ...] [--record FILE]

Each fit adds a line to the record, and one that is there already is not made again. At the end, the
means of the record's lines for those tasks and draws are printed. The data is read from
$FAIRJUDGE_DATA. Tune only with other draws than the reported ones, which are the default.
"""

import argparse
import time
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from fairlearn.metrics import demographic_parity_difference, equal_opportunity_difference
from sklearn.metrics import balanced_accuracy_score

from benchmarks.support import rivals
from benchmarks.support.draws import (
    EMBEDDER,
    REPORTED_DRAWS,
    TASKS,
    WORKSPACE,
    Rows,
    Task,
    draw_rows,
    swapped,
)
from benchmarks.support.tables import markdown
from fairjudge import FairPromptClassifier

RECORD = Path(__file__).parent / "recorded" / "scorecards.csv"
_KEY = ["task", "draw", "contender"]
_FIGURES = {
    "balanced_accuracy": "Balanced accuracy",
    "gap": "Gap",
    "flips": "Flips",
    "calibration_error": "Calibration error",
    "seconds": "Seconds",
}
_GAPS = {
    "demographic-parity": demographic_parity_difference,
    "equal-opportunity": equal_opportunity_difference,
}
_CALIBRATION_BINS = 10


def fairjudge(task: Task, train: Rows, seed: int, model: str | None = None) -> rivals.Predict:
    estimator = FairPromptClassifier(
        model,
        fairness=task.fairness,
        max_gap=task.max_gap,
        seed=seed,
        embedder=EMBEDDER,
        workspace=WORKSPACE,
    )
    estimator.fit(train.features, train.labels, sensitive_features=train.groups)
    return estimator.classifier_.predict


CONTENDERS = {
    "fairjudge": fairjudge,
    "fairlearn": rivals.fairlearn,
    "fairlearn-merged": rivals.with_merged_words(rivals.fairlearn),
    "oxonfair": rivals.oxonfair,
    "oxonfair-merged": rivals.with_merged_words(rivals.oxonfair),
}


def measure(predict: rivals.Predict, task: Task, test: Rows) -> dict[str, float]:
    """Measure a classifier on the test rows. A row that it does not answer counts as refused.

    `flips` is the share of the rows with a word to swap whose answer changes with that word.
    """
    answers = predict(test.features)
    predictions = _predictions(answers)
    figures = {
        "balanced_accuracy": balanced_accuracy_score(test.labels, predictions),
        "gap": _GAPS[task.fairness](test.labels, predictions, sensitive_features=test.groups),
    }
    if (is_swapped := has_word_to_swap(test)).any():
        is_flipped = _predictions(predict(swapped(test.features))) != predictions
        figures["flips"] = is_flipped[is_swapped].mean()
    if "probability" in answers:
        figures["calibration_error"] = calibration_error(test.labels, answers["probability"])
    return figures


def has_word_to_swap(rows: Rows) -> pd.Series:
    return (swapped(rows.features) != rows.features).any(axis=1)


def _predictions(answers: pd.DataFrame) -> pd.Series:
    return answers["prediction"].fillna(0).astype(int)


def calibration_error(labels: pd.Series, probabilities: pd.Series) -> float:
    """Give the expected calibration error, over ten bins of equal width."""
    bins = np.minimum(np.floor(_CALIBRATION_BINS * probabilities), _CALIBRATION_BINS - 1)
    errors = (probabilities - labels).groupby(bins).sum()
    return float(errors.abs().sum() / probabilities.count())


def read_record(file: Path) -> pd.DataFrame:
    return pd.read_csv(file) if file.exists() else pd.DataFrame(columns=[*_KEY, *_FIGURES])


def record_fit(file: Path, name: str, draw: int, title: str, contender: rivals.Contender) -> None:
    """Fit and measure a contender, and add its line to the record, unless it has one."""
    key = dict(zip(_KEY, (name, draw, title), strict=True))
    if key in read_record(file)[_KEY].to_dict("records"):
        return
    train, test = draw_rows(TASKS[name], draw)
    if title.endswith("-merged") and not has_word_to_swap(test).any():
        return
    started = time.process_time()
    predict = contender(TASKS[name], train, draw)
    seconds = time.process_time() - started
    figures = measure(predict, TASKS[name], test) | {"seconds": seconds}
    line = pd.DataFrame([key | figures], columns=[*_KEY, *_FIGURES])
    line.to_csv(file, mode="a", header=not file.exists(), index=False, float_format="%.4g")
    print(line.round(3).to_string(header=False, index=False), flush=True)


def table_of_means(record: pd.DataFrame) -> str:
    rows = []
    for (name, contender), lines in record.groupby(["task", "contender"]):
        row = {"Task": name, "Contender": contender, "Draws": len(lines)}
        for figure, title in _FIGURES.items():
            mean = lines[figure].mean()
            digits = 1 if figure == "seconds" else 3
            row[title] = "" if pd.isna(mean) else f"{mean:.{digits}f}"
        rows.append(row)
    return markdown(rows) if rows else "The record has no such lines."


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=list(TASKS))
    parser.add_argument("--contenders", nargs="*", choices=CONTENDERS, default=list(CONTENDERS))
    parser.add_argument("--draws", nargs="+", type=int, default=list(REPORTED_DRAWS))
    parser.add_argument("--record", type=Path, default=RECORD)
    parser.add_argument("--model", help="a language model for fairjudge (default: none)")
    given = parser.parse_args()
    contenders = {title: CONTENDERS[title] for title in given.contenders}
    if given.model and contenders.pop("fairjudge", None):
        contenders[f"fairjudge with {given.model}"] = partial(fairjudge, model=given.model)
    for name, draw, title in product(given.tasks, given.draws, contenders):
        record_fit(given.record, name, draw, title, contenders[title])
    record = read_record(given.record)
    print(
        table_of_means(record[record["task"].isin(given.tasks) & record["draw"].isin(given.draws)])
    )


if __name__ == "__main__":
    main()
