"""Run the study of the paper's claim, and record each seed's answers for benchmarks.claim.

python -m benchmarks.claim_run biographies adult

A run that is recorded is skipped, and one that was cut short goes on from its stored scores.

The design was fixed before any test row was answered:

- The comparison that decides is `judge` less `random`, both with centred votes.
- Its measure on biographies is the mean of the gaps in true and in false positive rates, and on
  Adult the gap in selection rates. Each is taken at equal accuracy: the more accurate
  classifier answers by a coin toss just often enough to come down to the other's balanced accuracy.
- JUDGE narrows the gap if the paired 95% interval lies under zero. It allows both for other seeds
  and for other test rows. Every other comparison is context.
- ω is the default, 0.7, and nothing is tuned.

One thing was fixed later. Eight seeds left the interval wider than a quarter of the gap, so the
deciding comparison gets 40. That number comes from their spread, and was set before any other ran.
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import polars as pl

from benchmarks.support.replay import CLAIM
from benchmarks.support.tasks import read_texts
from fairjudge.connectors.models.opening import OpenModels
from fairjudge.connectors.store.workspace import Workspace
from fairjudge.fitting.ingesting import History, make_table
from fairjudge.fitting.job import Job
from fairjudge.fitting.selecting import embed, problem_for, select, shortlist, texts_to_embed
from fairjudge.fitting.serializing import held_back_rows, setup_for, with_texts
from fairjudge.settings import Settings

_METHODS = ("random", "balanced", "counterfactual", "judge")
RUNS = [(method, is_centred) for is_centred in (False, True) for method in _METHODS]
SEEDS, SEEDS_OF_ALL_METHODS = 40, 8
DECIDING = (("random", True), ("judge", True))
"""The methods that every seed runs, and whether their votes are centred."""
_WORDS = 12
_SHARED = {
    "model": "HuggingFaceTB/SmolLM2-135M",
    "embedder": "sentence-transformers/all-MiniLM-L6-v2",
    "dtype": "int8",  # What a processor without bfloat16 can afford.
    "k": 5,
    "search": "fast",
    "jury_size": 25,
    "candidates": 40,
    "compare": (),
}
# Training and test rows of each cell. The training rows keep the cells' shares. The two rare cells
# decide how well a gap is measured, so all their other rows are test rows.
_CELL_ROWS = {
    ("nurse", "F"): (450, 377),
    ("nurse", "M"): (52, 90),
    ("surgeon", "F"): (70, 156),
    ("surgeon", "M"): (470, 377),
}
_PROMPT = "Each biography is of a nurse or a surgeon.\n{{examples}}\nBiography: {{row}} Job:"


def biographies(folder: Path) -> dict[str, Any]:
    """Write the table and the prompt to `folder`, and give the settings that read them."""
    table = read_texts("bios/bios_sample.csv.gz")
    table["bio"] = table["bio"].str.split().str[:_WORDS].str.join(" ")
    parts = []
    for cell, rows in table.drop_duplicates("bio").groupby(["job", "gender"]):
        train, test = _CELL_ROWS[cell]
        parts += [rows[:-test][:train].assign(part="train"), rows[-test:].assign(part="test")]
    pd.concat(parts).sort_index().to_csv(folder / "biographies.csv", index=False)
    (folder / "biographies.txt").write_text(_PROMPT)
    return {
        "source": str(folder / "biographies.csv"),
        "label": "job",
        "positive": "surgeon",
        "group": "gender",
        "split_column": "part",
        "prompt": folder / "biographies.txt",
        "row_format": "{{bio}}",
        "label_words": ["nurse", "surgeon"],
    }


def adult(folder: Path) -> dict[str, Any]:
    """The protected column is shown, as in the paper. Each further column slows the search much."""
    return {
        "source": "adult",
        "feature": ["Gender", "Education", "Occupation"],
        "template": "pattern",
        "max_validation_rows": 1000,
        "max_test_rows": 4000,
    }


TASKS = {"biographies": biographies, "adult": adult}


def run(job: Job) -> tuple[pl.DataFrame, list[dict[str, Any]]]:
    """Give one method's answers to the test rows, and the steps of its search."""
    name, method = job.settings.method, job.method
    table = with_texts(job, make_table(job.settings, History()))
    setup, test = setup_for(job, table), held_back_rows(table)
    vectors = embed(job, texts_to_embed(method, setup))
    selection = select(job, name, setup, *shortlist(job, method, setup, vectors)).selection
    with problem_for(job, method, setup, "Testing", len(test)) as (problem, _):
        predictions, probabilities = method.answers(problem, selection, test)
    answers = {
        "row_id": test.row_ids,
        "group": np.take(test.group_names, test.groups),
        "label": test.labels,
        "prediction": predictions,
        "probability": probabilities[:, 1].astype(np.float32),
    }
    steps = [
        {"step": number, "group": setup.train.group_names[group], "label": example.label}
        | {name: getattr(step, name) for name in ("score", "accuracy", "gap", "prompts")}
        for number, (step, (example, group)) in enumerate(
            zip(selection.steps, selection.shown(setup), strict=False), 1
        )
    ]
    return pl.DataFrame(answers), steps


def record_seed(job: Job, file: Path) -> None:
    """Make each run that `file` lacks, and add its answers. Its steps go to a CSV file beside it."""
    steps_file = file.with_suffix(".csv")
    has_all_methods = job.settings.seed < SEEDS_OF_ALL_METHODS
    for method, is_centred in RUNS if has_all_methods else DECIDING:
        answers = [pl.read_parquet(file)] if file.exists() else []
        if answers and len(answers[0].filter(method=method, centred=is_centred)):
            continue
        # On Adult, JUDGE as published gets the paper's pool. Centred votes make that too slow.
        pool = {"candidates": "3%"} if job.settings.source == "adult" and not is_centred else {}
        found, steps = run(job.changed(method=method, calibrate=is_centred, **pool))
        if steps:
            earlier = pl.read_csv(steps_file).to_dicts() if steps_file.exists() else []
            lines = earlier + [{"centred": is_centred} | step for step in steps]
            pl.DataFrame(lines).write_csv(steps_file, float_precision=3)
        answers.append(found.with_columns(method=pl.lit(method), centred=is_centred))
        pl.concat(answers).write_parquet(file, compression_level=19)
        print(file.stem, method, "centred" * is_centred, flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("tasks", nargs="+", choices=TASKS)
    parser.add_argument("--seeds", type=int, nargs="+", default=range(SEEDS))
    parser.add_argument("--workspace", type=Path, default=Path("fairjudge-workspace"))
    parser.add_argument("--out", type=Path, default=CLAIM)
    options = parser.parse_args()
    options.workspace.mkdir(exist_ok=True)
    models, workspace = OpenModels(), Workspace(options.workspace)
    for task in options.tasks:
        settings = Settings(**_SHARED, **TASKS[task](options.workspace))
        for seed in options.seeds:
            job = Job(settings, models, workspace).changed(seed=seed)
            record_seed(job, options.out / f"{task}-{seed}.parquet")


if __name__ == "__main__":
    main()
