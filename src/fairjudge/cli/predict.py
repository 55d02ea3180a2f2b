"""`fairjudge predict`. Memory holds one part of the rows at a time."""

import io
import json
import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from pathlib import Path
from typing import IO, Any

from filelock import FileLock, Timeout

from fairjudge.addresses import Place, in_full, is_address, is_bucket, masked, place_of
from fairjudge.classifier import Classifier, load
from fairjudge.connectors.sources.overlap import is_part_of
from fairjudge.connectors.sources.snapshots import opening_once
from fairjudge.connectors.store.activity import holding
from fairjudge.connectors.store.files import (
    digest,
    naming_bucket_faults,
    remove,
    replacing,
    require_writable,
)
from fairjudge.connectors.store.run_folder import RUN_FILES
from fairjudge.connectors.store.workspace import Workspace
from fairjudge.connectors.tables.export import write_predictions
from fairjudge.errors import InputError
from fairjudge.model.answer_table import warnings_of
from fairjudge.prediction_parts import Part, split_into_parts, store_answers
from fairjudge.progress import say
from fairjudge.settings import Settings

_Answered = list[tuple[Part, Place]]
"""Each part of the table, with the file of its answers."""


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
    target = _checked_target(out, file, run_dir) if out else None
    classifier = load(run_dir, **settings)
    classifier.check_reasons(reasons)
    with ExitStack() as stack:
        folder = stack.enter_context(opening_once()).new_folder()
        if target:
            stack.enter_context(_only_writer_of(target))
        if "workspace" in settings or deployed:
            root = classifier.settings.workspace
        elif target:
            root = stack.enter_context(_resume_folder(target))
        else:
            root = folder / "workspace"
        stack.enter_context(naming_bucket_faults(root))

        with redirect_stdout(sys.stderr):
            answered = _answer(classifier, file, root, deployed, folder, reasons)
        for warning in warnings_of(part.read_answers(answers) for part, answers in answered):
            say(warning)
        if target:
            _save_csv(target, answered)
        if as_json:
            _print_json(classifier.labels, answered)
        elif not target:
            if isinstance(sys.stdout, io.TextIOWrapper):
                sys.stdout.reconfigure(encoding="utf-8", newline="")
            _write_csv(sys.stdout, answered)


def _checked_target(out: str, file: str, run_dir: str) -> Place:
    """Refuse an output that would replace or join the rows, or replace a file of the run."""
    target = place_of(out)
    address = in_full(file) if is_address(file) else file
    with naming_bucket_faults(target, InputError):
        if target.suffix.lower() != ".csv" or target.is_dir():
            raise InputError(f"--out {out} must name a .csv file.")
        is_in_files = is_bucket(address) or not is_address(address)
        if is_in_files and is_part_of(target, place_of(address)):
            raise InputError(
                f"--out {out} would overwrite the rows of {masked(file)}, or be read with them "
                "next time. Write the answers somewhere else."
            )
        for name in RUN_FILES:
            if is_part_of(target, place_of(run_dir) / name):
                raise InputError(
                    f"--out {out} would overwrite the run's {name}. Give another name."
                )
    require_writable(target.parent, "--out")
    return target


@contextmanager
def _only_writer_of(target: Place) -> Iterator[None]:
    """Refuse a second command on this machine, which would remove the first one's finished work."""
    name = os.path.realpath(target) if isinstance(target, Path) else str(target)
    lock = FileLock(Path(tempfile.gettempdir(), f"fairjudge-{digest(name, str(Path.home()))}.lock"))
    try:
        held = lock.acquire(timeout=0)
    except Timeout:
        raise InputError(
            f"Another predict is writing {target}. Wait for it to end, or give another --out."
        ) from None
    with held:
        yield


@contextmanager
def _resume_folder(target: Place) -> Iterator[Place]:
    """Keep finished work in a hidden folder beside the output, until the output is written."""
    hidden = target.with_name(f".{target.name}.resume")
    try:
        yield hidden
    except BaseException:
        if not any(hidden.rglob("*.parquet")):
            remove(hidden)
        raise
    remove(hidden)


def _answer(
    classifier: Classifier, file: str, root: Place, deployed: bool, folder: Path, reasons: int
) -> _Answered:
    """The whole table is read first, so that a fault in it shows before any model is asked."""
    source = classifier.source_at(file)
    blocks = classifier.read_blocks(source)
    classifier.warn_of_verdict()
    if deployed:
        from fairjudge.operations.deployed import answer_on_pool

        settings = Settings(source=source.address, **classifier.settings.model_dump())
        saved = classifier.saved
        if classifier.anyway:  # The workers then have nothing to check their models against.
            saved = saved.model_copy(update={"samples": None, "model_revision": ""})
        return answer_on_pool(saved, settings, blocks, folder, reasons)
    parts = list(split_into_parts(blocks, folder))
    workspace = Workspace(root)
    with holding(workspace):
        files = store_answers(classifier, workspace, parts, reasons)
    return list(zip(parts, files, strict=True))


def _save_csv(target: Place, answered: _Answered) -> None:
    with (
        naming_bucket_faults(target),
        replacing(target) as partial,
        partial.open("w", encoding="utf-8-sig", newline="") as output,
    ):
        _write_csv(output, answered)
    row_count = sum(part.row_count for part, _ in answered)
    print(f"Wrote {row_count:,} predictions to {target}", file=sys.stderr)


def _write_csv(output: IO[str], answered: _Answered) -> None:
    for part, file in answered:
        answers = part.read_answers(file)
        write_predictions(output, part.read(), answers, with_header=not part.first_row)


def _print_json(labels: list[str], answered: _Answered) -> None:
    print(f'{{"labels": {json.dumps(labels)}, "predictions": [', end="")
    for part, file in answered:
        rows = json.dumps(part.read_answers(file).to_pylist())[1:-1]
        print(", " if part.first_row else "", rows, sep="", end="")
    print("]}")
