"""Keep what `fairjudge study claim` found, so that benchmarks.claim needs no model.

python -m benchmarks.claim_record answers STUDY_FOLDER     every seed's figures and answers
python -m benchmarks.claim_record step STUDY_FOLDER -n 5   one step of seed 0, scored in full
"""

import argparse
import json
from pathlib import Path
from typing import Any

import duckdb
import polars as pl

from benchmarks.support.jobs import setup_of
from benchmarks.support.replay import CLAIM
from fairjudge.connectors.models.opening import make_model
from fairjudge.connectors.models.stored_models import stored_scorer
from fairjudge.connectors.store.workspace import Workspace
from fairjudge.core.prompts import Example
from fairjudge.settings import Settings

_FIGURES = ("accuracy", "balanced_accuracy", "auc", "dp_gap", "eo_gap")
_OF_A_PROMPT = ("source", "feature", "template", "model", "dtype", "workspace")
_ROWS_OF = """
    SELECT row_id, texts.text, "group", label FROM {} JOIN texts USING (run_id, row_id)
    WHERE run_id = ? ORDER BY position
"""
_OF_A_STEP = ("step", "score", "accuracy", "gap", "positive_rate", "prompts")


def record_answers(results: list[dict[str, Any]]) -> None:
    """Test rows that read alike get the same answer, so they are kept as one line with a count."""
    runs, steps, answers = [], [], []
    for result in results:
        run = {name: result["settings"][name] for name in ("method", "seed")}
        runs.append(run | {name: round(result["metrics"][name], 5) for name in _FIGURES})
        steps += [run | {name: step[name] for name in _OF_A_STEP} for step in result["steps"]]
        answers.append(
            pl.read_parquet(Path(result["out"], "predictions.parquet"))
            .group_by("text", "group", "label", maintain_order=True)
            .agg(pl.col("prediction", "probability").first(), rows=pl.len())
            .cast({"probability": pl.Float32})
            .with_columns(method=pl.lit(run["method"]), seed=run["seed"])
        )
    pl.DataFrame(runs).sort("method", "seed").write_csv(CLAIM / "runs.csv")
    pl.DataFrame(steps).sort("seed", "step").write_csv(CLAIM / "steps.csv", float_precision=3)
    in_order = pl.concat(answers).sort("method", "seed", maintain_order=True)
    in_order.write_parquet(CLAIM / "answers.parquet")


def record_step(result: dict[str, Any], step: int) -> None:
    """Ask all jurors about all candidates, after the demonstrations that the search had by then."""
    settings = Settings(**{name: result["settings"][name] for name in _OF_A_PROMPT})
    template = setup_of(settings).template
    with duckdb.connect(settings.workspace / "fairjudge.duckdb", read_only=True) as catalog:
        jury, pool = (
            pl.DataFrame(
                catalog.execute(_ROWS_OF.format(table), [result["mlflow_run_id"]]).fetchall(),
                ["row_id", "text", "group", "label"],
                orient="row",
            )
            for table in ("jury", "candidates")
        )
    earlier = result["demonstrations"][: step - 1]
    pool = pool.filter(~pl.col("row_id").is_in([row["row_id"] for row in earlier]))
    lines = []
    scorer = stored_scorer(Workspace(settings.workspace), make_model(settings), template.labels)
    with scorer as score:
        for number, candidate in enumerate(pool.to_dicts()):
            shown = [Example(row["text"], row["label"]) for row in (*earlier, candidate)]
            prompts = [template.prompt(shown).fill(text) for text in jury["text"]]
            no, yes = score(prompts).T
            lines.append(
                jury.select(
                    candidate=number,
                    juror=pl.int_range(pl.len()),
                    juror_group="group",
                    juror_label="label",
                    margin=pl.Series(yes - no, dtype=pl.Float32),
                    prompt=pl.Series(prompts),
                )
            )
            print(f"{number + 1} of {len(pool)} candidates", flush=True)
    pl.concat(lines).write_parquet(CLAIM / f"step{step}.parquet", compression_level=19)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("part", choices=["answers", "step"])
    parser.add_argument("studies", type=Path, nargs="+")
    parser.add_argument("-n", "--step", type=int, default=5)
    options = parser.parse_args()
    files = [file for study in options.studies for file in study.glob("cells/*/result.json")]
    results = [json.loads(file.read_text()) for file in sorted(files)]
    results = [result for result in results if not result["settings"]["tune"]]
    CLAIM.mkdir(exist_ok=True)
    if options.part == "answers":
        record_answers(results)
    else:
        searches = [result for result in results if result["settings"]["method"] == "judge"]
        record_step(min(searches, key=lambda result: result["settings"]["seed"]), options.step)


if __name__ == "__main__":
    main()
