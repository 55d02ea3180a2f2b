"""`fairjudge predict`. Memory holds one part of the rows at a time."""

import io
import json
import os
import shutil
import sys
import tempfile
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa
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
from fairjudge.connectors.tables.grid import Grid
from fairjudge.errors import InputError
from fairjudge.model.answer_table import warnings_of
from fairjudge.prediction_parts import split_into_parts, store_answers
from fairjudge.progress import say
from fairjudge.settings import Settings

Batches = Iterator[tuple[Grid, pa.Table]]
"""Consecutive rows of a table, each time with their answers."""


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

        # What is printed waits in a file, so that a fault in the last row leaves no half table.
        printed = stack.enter_context((folder / "printed").open("w+", encoding="utf-8", newline=""))
        with redirect_stdout(sys.stderr):
            batches = answer_batches(classifier, file, root, deployed, folder, reasons)
            if as_json:
                batches = _also_as_json(printed, classifier.labels, batches)
            if target:
                _save_csv(target, batches)
            elif as_json:
                deque(batches, maxlen=0)
            else:
                _write_csv(printed, batches)
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8", newline="")
        printed.seek(0)
        shutil.copyfileobj(printed, sys.stdout)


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


def answer_batches(
    classifier: Classifier, file: str, root: Place, deployed: bool, folder: Path, reasons: int
) -> Batches:
    """Yield the rows a batch at a time, each with its answers. The warnings follow the last one."""
    row_count = 0
    summaries = []
    for rows, answers in _answer(classifier, file, root, deployed, folder, reasons):
        row_ids = np.arange(row_count, row_count + len(rows))
        yield rows, answers.set_column(0, "row_id", pa.array(row_ids))
        row_count += len(rows)
        summaries.append(answers.select([]))
    for warning in warnings_of(summaries):
        say(warning)


def _answer(
    classifier: Classifier, file: str, root: Place, deployed: bool, folder: Path, reasons: int
) -> Batches:
    """Without a model, rows are answered as they are read, which is quicker than storing them.

    Otherwise the whole table is read first, so that a fault in it shows before any model is asked.
    """
    source = classifier.source_at(file)
    blocks = classifier.read_blocks(source)
    classifier.warn_of_verdict()
    if deployed:
        from fairjudge.operations.deployed import answer_on_pool

        settings = Settings(source=source.address, **classifier.settings.model_dump())
        saved = classifier.saved
        if classifier.anyway:  # The workers then have nothing to check their models against.
            saved = saved.model_copy(update={"samples": None, "model_revision": ""})
        answered = answer_on_pool(saved, settings, blocks, folder, reasons)
    elif classifier.saved.roles:
        parts = list(split_into_parts(blocks, folder))
        workspace = Workspace(root)
        with holding(workspace):
            files = store_answers(classifier, workspace, parts, reasons)
        answered = list(zip(parts, files, strict=True))
    else:
        return ((rows, classifier.answer_table(rows, reasons=reasons)) for rows in blocks)
    return ((part.read(), part.read_answers(answers)) for part, answers in answered)


def _save_csv(target: Place, batches: Batches) -> None:
    with (
        naming_bucket_faults(target),
        replacing(target) as partial,
        partial.open("w", encoding="utf-8-sig", newline="") as output,
    ):
        row_count = _write_csv(output, batches)
    print(f"Wrote {row_count:,} predictions to {target}", file=sys.stderr)


def _write_csv(output: IO[str], batches: Batches) -> int:
    row_count = 0
    for rows, answers in batches:
        write_predictions(output, rows, answers, with_header=not row_count)
        row_count += len(rows)
    return row_count


def _also_as_json(output: IO[str], labels: list[str], batches: Batches) -> Batches:
    """Write each batch's answers as it passes."""
    output.write(f'{{"labels": {json.dumps(labels)}, "predictions": [')
    separator = ""
    for rows, answers in batches:
        output.write(separator + json.dumps(answers.to_pylist())[1:-1])
        separator = ", "
        yield rows, answers
    output.write("]}\n")
