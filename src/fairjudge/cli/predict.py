"""`fairjudge predict`."""

import io
import json
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

from fairjudge.classifier import load
from fairjudge.connectors.store.files import replacing, require_writable
from fairjudge.connectors.tables.export import write_predictions
from fairjudge.errors import InputError


def predict(as_json: bool, *, run_dir: str, file: str, out: str | None, **settings: Any) -> None:
    target = Path(out).expanduser() if out else None
    if target:
        if target.is_dir() or target.suffix.lower() != ".csv":
            raise InputError(f"--out {out} must name a .csv file.")
        if target.resolve() == Path(file).expanduser().resolve():
            raise InputError(f"--out {out} would overwrite the rows. Give it another name.")
        require_writable(target.parent, "--out")
    with redirect_stdout(sys.stderr):
        classifier = load(run_dir, **settings)
        grid = classifier._grid(file)
        predictions = classifier._predict(grid)
    if target:
        with (
            replacing(target) as partial,
            partial.open("w", encoding="utf-8", newline="") as output,
        ):
            write_predictions(output, grid, predictions)
        print(f"Wrote {len(grid):,} predictions to {target}", file=sys.stderr)
    if as_json:
        print(json.dumps({"labels": classifier.labels, "predictions": predictions.to_pylist()}))
    elif not target:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8", newline="")
        write_predictions(sys.stdout, grid, predictions)
