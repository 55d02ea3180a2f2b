"""`fairjudge predict`."""

import io
import json
import shutil
import sys
from collections import deque
from contextlib import ExitStack, nullcontext, redirect_stdout
from pathlib import Path
from typing import IO, Any

from fairjudge.addresses import place_of
from fairjudge.classifier import load
from fairjudge.connectors.config.task_file import is_task_file, read_scoring
from fairjudge.connectors.outputs.batches import Batches
from fairjudge.connectors.outputs.output import Check, Output, write_csv
from fairjudge.connectors.sources.snapshots import opening_once
from fairjudge.errors import InputError
from fairjudge.predicting import Prediction, answering


def predict(
    as_json: bool,
    *,
    run_dir: str,
    file: str | None,
    out: str | None,
    deployed: bool,
    reasons: int = 0,
    **settings: Any,
) -> None:
    """`run_dir` is a run's folder, or a task file whose champion answers."""
    task_file = Path(run_dir).expanduser().resolve() if is_task_file(run_dir) else None
    if task_file and not file:
        scoring = read_scoring(task_file)
        file = scoring.rows
        out = out or scoring.out
        reasons = reasons or scoring.reasons
        settings = scoring.reading | settings
    if not file:
        raise InputError(f"Name the rows to answer, as in: fairjudge predict {run_dir} new.csv")
    output = Output.at(out) if out else None
    with ExitStack() as stack:
        folder = stack.enter_context(opening_once()).new_folder()
        if task_file:
            from fairjudge.refreshing.watching import watching
            from fairjudge.tasks.champion import open_champion, prediction_by

            champion = stack.enter_context(open_champion(task_file, settings))
            prediction = prediction_by(champion, file, output, reasons, deployed)
        else:
            classifier = load(run_dir, **settings)
            kept_in = classifier.settings.workspace if "workspace" in settings or deployed else None
            place = place_of(run_dir)
            prediction = Prediction(classifier, file, output, reasons, kept_in, deployed, place)

        # What is printed waits in a file, so that a fault in the last row leaves no half table.
        printed = stack.enter_context((folder / "printed").open("w+", encoding="utf-8", newline=""))
        with (
            redirect_stdout(sys.stderr),
            answering(prediction) as batches,
            watching(champion, is_recorded=bool(output)) if task_file else nullcontext() as watch,
        ):
            check: Check = watch.check if watch else iter
            if as_json:
                batches = _also_as_json(printed, prediction.classifier.labels, batches)
            if output:
                output.write(batches, check)
            elif as_json:
                deque(check(batches), maxlen=0)
            else:
                write_csv(printed, check(batches))
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8", newline="")
        printed.seek(0)
        shutil.copyfileobj(printed, sys.stdout)


def _also_as_json(output: IO[str], labels: list[str], batches: Batches) -> Batches:
    """Write each batch's answers as it passes."""
    output.write(f'{{"labels": {json.dumps(labels)}, "predictions": [')
    separator = ""
    for rows, answers in batches:
        output.write(separator + json.dumps(answers.to_pylist())[1:-1])
        separator = ", "
        yield rows, answers
    output.write("]}\n")
