"""`fairjudge predict`. Memory holds one part of the rows at a time."""

import io
import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import IO, Any

from fairjudge.addresses import Place, masked, place_of
from fairjudge.classifier import Classifier, load
from fairjudge.connectors.sources.snapshots import opening_once
from fairjudge.connectors.store.activity import holding
from fairjudge.connectors.store.bucket_faults import naming_bucket_faults
from fairjudge.connectors.store.files import remove, replacing, require_writable
from fairjudge.connectors.store.workspace import Workspace
from fairjudge.connectors.tables.export import write_predictions
from fairjudge.connectors.tables.grid import Grid
from fairjudge.errors import InputError
from fairjudge.pipeline.predict.answering import Remarks
from fairjudge.pipeline.predict.queries import new_rows_of
from fairjudge.progress import say
from fairjudge.settings import Settings
from fairjudge.tasks.predict_parts import Part, answer_in_turn, read_answers, split_into_parts

_Answered = list[tuple[Part, Place]]


def predict(
    as_json: bool, *, run_dir: str, file: str, out: str | None, deployed: bool, **settings: Any
) -> None:
    target = _checked_target(out, file) if out else None
    classifier = load(run_dir, **settings)
    with (
        opening_once() as opened,
        _workspace_for(classifier, target, deployed, opened.new_folder()) as root,
    ):
        with redirect_stdout(sys.stderr):
            answered = _answer(classifier, file, root, deployed, opened.new_folder())
        remarks = sum((read_answers(*one)[1] for one in answered), Remarks())
        for warning in remarks.warnings():
            say(warning)
        if target:
            with (
                naming_bucket_faults(target),
                replacing(target) as partial,
                partial.open("w", encoding="utf-8", newline="") as output,
            ):
                _write_csv(output, answered)
            print(f"Wrote {remarks.rows:,} predictions to {target}", file=sys.stderr)
        if as_json:
            _print_json(classifier.labels, answered)
        elif not target:
            if isinstance(sys.stdout, io.TextIOWrapper):
                sys.stdout.reconfigure(encoding="utf-8", newline="")
            _write_csv(sys.stdout, answered)


def _checked_target(out: str, file: str) -> Place:
    target = place_of(out)
    if target.suffix.lower() != ".csv" or target.is_dir():
        raise InputError(f"--out {masked(out)} must name a .csv file.")
    if out == file or Path(out).expanduser().resolve() == Path(file).expanduser().resolve():
        raise InputError(f"--out {out} would overwrite the rows. Give it another name.")
    require_writable(target.parent, "--out")
    return target


@contextmanager
def _workspace_for(
    classifier: Classifier, target: Place | None, deployed: bool, temporary: Path
) -> Iterator[Place]:
    """Unless one is named, finished work lies hidden beside the output until that is written."""
    if classifier._stores_scores or deployed:
        with naming_bucket_faults(classifier._settings.workspace):
            yield classifier._settings.workspace
    elif target:
        hidden, is_done = target.with_name(f".{target.name}.resume"), False
        try:
            yield hidden
            is_done = True
        finally:
            if is_done or not any(hidden.rglob("*.parquet")):
                remove(hidden)
    else:
        yield temporary


def _answer(
    classifier: Classifier, file: str, root: Place, deployed: bool, folder: Path
) -> _Answered:
    """The whole table is read first, so that a fault in it shows before any model is asked."""
    saved, source = classifier._saved, classifier._source(file)
    blocks = _with_notices_said(new_rows_of(saved).blocks(source))
    classifier._warn_of_verdict()
    if deployed:
        from fairjudge.operations.pooled_prediction import answer_on_pool

        own = Settings(source=source.address, **classifier._settings.model_dump())
        return answer_on_pool(saved, own, blocks, folder)
    parts = list(split_into_parts(blocks, folder))
    with holding(workspace := Workspace(root)):
        return list(zip(parts, answer_in_turn(classifier._answerer, workspace, parts), strict=True))


def _with_notices_said(blocks: Iterator[Grid]) -> Iterator[Grid]:
    said: set[str] = set()
    for block in blocks:
        for notice in block.notices:
            if notice not in said:
                said.add(notice)
                say(f"Warning: {notice}")
        yield block


def _write_csv(output: IO[str], answered: _Answered) -> None:
    for part, file in answered:
        answers, _ = read_answers(part, file)
        write_predictions(output, part.read(), answers, with_header=not part.first_row)


def _print_json(labels: list[str], answered: _Answered) -> None:
    print(f'{{"labels": {json.dumps(labels)}, "predictions": [', end="")
    for part, file in answered:
        rows = json.dumps(read_answers(part, file)[0].to_pylist())[1:-1]
        print(", " if part.first_row else "", rows, sep="", end="")
    print("]}")
