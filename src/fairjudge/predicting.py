"""Answer a table of any length, a batch at a time. Memory holds one batch."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
from platformdirs import user_cache_path

from fairjudge.addresses import Place
from fairjudge.classifier import Classifier
from fairjudge.connectors.outputs.batches import Batches
from fairjudge.connectors.outputs.output import Output
from fairjudge.connectors.sources.snapshots import opening_once
from fairjudge.connectors.store.activity import holding
from fairjudge.connectors.store.files import naming_bucket_faults, remove
from fairjudge.connectors.store.privacy import as_closed_as
from fairjudge.connectors.store.run_folder import RUN_FILES
from fairjudge.connectors.store.workspace import Workspace
from fairjudge.model.answer_table import warnings_of
from fairjudge.prediction_parts import split_into_parts, store_answers
from fairjudge.progress import say
from fairjudge.settings import Settings


@dataclass(frozen=True)
class Prediction:
    """Which rows a classifier is to answer, and where the answers will go."""

    classifier: Classifier
    rows: str
    output: Output | None
    reasons: int = 0
    workspace: Place | None = None
    """Where a model's work is kept. Without one, it is kept until the output is written."""
    deployed: bool = False
    run_dir: Place | None = None
    version: int | None = None
    """The classifier's version in its task, which every answer then carries."""


@contextmanager
def answering(prediction: Prediction) -> Iterator[Batches]:
    """Check and lock the output, and yield the answered rows, which are made as they are taken."""
    output = prediction.output
    root = prediction.workspace
    prediction.classifier.check_reasons(prediction.reasons)
    with ExitStack() as stack:
        stack.enter_context(
            as_closed_as([prediction.rows], [output.place if output else None, root])
        )
        folder = stack.enter_context(opening_once()).new_folder()
        if output:
            run_dir = prediction.run_dir
            run_files = [run_dir / name for name in RUN_FILES] if run_dir else []
            output.require_safe(prediction.rows, run_files)
            stack.enter_context(output.only_writer())
            root = root or stack.enter_context(_resume_folder(output))
        root = root or folder / "workspace"
        stack.enter_context(naming_bucket_faults(root))
        yield _numbered(_answer(prediction, root, folder), prediction.version)


@contextmanager
def _resume_folder(output: Output) -> Iterator[Place]:
    """Keep finished work in a hidden folder, beside the output if that is a file."""
    hidden: Place = user_cache_path("fairjudge") / f".{output.key}.resume"
    if output.place and output.is_one_file:
        hidden = output.place.with_name(f".{output.place.name}.resume")
    try:
        yield hidden
    except BaseException:
        if not any(hidden.rglob("*.parquet")):
            remove(hidden)
        raise
    remove(hidden)


def _numbered(batches: Batches, version: int | None) -> Batches:
    """Give each row its place in the whole table as its id. The warnings follow the last row."""
    row_count = 0
    summaries = []
    for rows, answers in batches:
        row_ids = np.arange(row_count, row_count + len(rows))
        answers = answers.set_column(0, "row_id", pa.array(row_ids))
        if version:
            versions = pa.repeat(version, len(rows))
            answers = answers.add_column(answers.num_columns - 1, "version", versions)
        yield rows, answers
        row_count += len(rows)
        summaries.append(answers.select([]))
    for warning in warnings_of(summaries):
        say(warning)


def _answer(prediction: Prediction, root: Place, folder: Path) -> Batches:
    """Without a model, rows are answered as they are read, which is quicker than storing them.

    Otherwise the whole table is read first, so that a fault in it shows before any model is asked.
    """
    classifier = prediction.classifier
    reasons = prediction.reasons
    source = classifier.source_at(prediction.rows)
    blocks = classifier.read_blocks(source)
    classifier.warn_of_verdict()
    if prediction.deployed:
        from fairjudge.tasks.predict import answer_on_pool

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
        yield from ((rows, classifier.answer_table(rows, reasons=reasons)) for rows in blocks)
        return
    yield from ((part.read(), part.read_answers(answers)) for part, answers in answered)
