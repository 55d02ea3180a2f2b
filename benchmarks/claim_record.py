"""Score one step of `fairjudge study claim` in full, for benchmarks.search to replay.

python -m benchmarks.claim_record STUDY_FOLDER -n 5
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

_OF_A_PROMPT = ("source", "feature", "template", "model", "dtype", "workspace")
_ROWS_OF = """
    SELECT row_id, texts.text, "group", label FROM {} JOIN texts USING (run_id, row_id)
    WHERE run_id = ? ORDER BY position
"""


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
    parser.add_argument("studies", type=Path, nargs="+")
    parser.add_argument("-n", "--step", type=int, default=5)
    options = parser.parse_args()
    files = [file for study in options.studies for file in study.glob("cells/*/result.json")]
    results = [json.loads(file.read_text()) for file in sorted(files)]
    results = [result for result in results if not result["settings"]["tune"]]
    CLAIM.mkdir(exist_ok=True)
    searches = [result for result in results if result["settings"]["method"] == "judge"]
    record_step(min(searches, key=lambda result: result["settings"]["seed"]), options.step)


if __name__ == "__main__":
    main()
