"""`fairjudge predict`."""

import io
import json
import shutil
import sys
from collections import deque
from contextlib import ExitStack, redirect_stdout
from pathlib import Path
from typing import IO, Any

from fairjudge.addresses import place_of
from fairjudge.classifier import load
from fairjudge.connectors.config.task_file import is_task_file
from fairjudge.connectors.outputs.batches import Batches
from fairjudge.connectors.outputs.output import Output, write_csv
from fairjudge.connectors.sources.snapshots import opening_once
from fairjudge.predicting import Prediction, answering


def predict(
    as_json: bool,
    *,
    run_dir: str,
    file: str,
    out: str | None,
    deployed: bool,
    reasons: int = 0,
    **settings: Any,
) -> None:
    """`run_dir` is a run's folder, or a task file whose champion answers."""
    output = Output.at(out) if out else None
    with ExitStack() as stack:
        folder = stack.enter_context(opening_once()).new_folder()
        if is_task_file(run_dir):
            from fairjudge.tasks.champion import open_champion

            task_file = Path(run_dir).expanduser().resolve()
            champion = stack.enter_context(open_champion(task_file, settings))
            classifier = champion.classifier
            root = champion.workspace.root
            version = champion.version.version
            prediction = Prediction(
                classifier, file, output, reasons, root, deployed, None, version
            )
        else:
            classifier = load(run_dir, **settings)
            kept_in = classifier.settings.workspace if "workspace" in settings or deployed else None
            place = place_of(run_dir)
            prediction = Prediction(classifier, file, output, reasons, kept_in, deployed, place)

        # What is printed waits in a file, so that a fault in the last row leaves no half table.
        printed = stack.enter_context((folder / "printed").open("w+", encoding="utf-8", newline=""))
        with redirect_stdout(sys.stderr), answering(prediction) as batches:
            if as_json:
                batches = _also_as_json(printed, classifier.labels, batches)
            if output:
                output.write(batches)
            elif as_json:
                deque(batches, maxlen=0)
            else:
                write_csv(printed, batches)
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
