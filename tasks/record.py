"""After the seven stages: write the run's files, and enter it in DuckDB's catalog and in MLflow."""

import tempfile
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from pathlib import Path

import pyarrow as pa

from fairjudge.addresses import Place, place_of, short_name
from fairjudge.connectors.models.sources import PYTHON_PREFIX
from fairjudge.connectors.orchestration.artifacts import show_table
from fairjudge.connectors.sources.snapshots import opening_once
from fairjudge.connectors.sources.source import source_of, unlabelled_of
from fairjudge.connectors.store.catalog import publish
from fairjudge.connectors.store.files import copy_tree, file_sha256, write_json, write_text
from fairjudge.connectors.store.privacy import removed_if_killed
from fairjudge.connectors.store.run_folder import (
    AUDIT_FILES,
    LABEL_NEXT_FILE,
    RUN_FILES,
    SCORECARD_FILE,
    move_into,
)
from fairjudge.connectors.store.workspace import TableRef, Workspace
from fairjudge.connectors.tables.export import write_rows, write_table
from fairjudge.connectors.tracking import entries
from fairjudge.connectors.tracking.comparing import mark_runs
from fairjudge.connectors.tracking.packaging import log_model
from fairjudge.connectors.tracking.registry import (
    LONGEST_PROMPT,
    register,
    registry_template,
    release_lock,
)
from fairjudge.connectors.tracking.runs import log_run
from fairjudge.core.prompts import ROW_SLOT
from fairjudge.documents import Audit, Record, Result
from fairjudge.fitting.evaluating import Measured
from fairjudge.fitting.ingesting import read_source
from fairjudge.fitting.job import Job
from fairjudge.fitting.label_next import remember_request
from fairjudge.fitting.result import Outcome, classifier_of, result_of
from fairjudge.fitting.selecting import Tuned
from fairjudge.model.file import SavedClassifier
from fairjudge.model.scorecard import scorecard_rows
from fairjudge.report.files import write_reports
from fairjudge.settings import Settings
from fairjudge.settings.data import BUILT_IN
from fairjudge.settings.declaring import flag_of
from fairjudge.swaps.pairs import FLIPPED_PAIRS, PAIRS_FILE
from fairjudge.table.definitions import with_label_column
from fairjudge.table.storing import UNLABELLED
from fairjudge.table.table import Table
from fairjudge.tasks import evaluate, select
from fairjudge.tasks.ingest import source_rows
from fairjudge.tasks.serialize import Data, load
from fairjudge.tasks.stage import stage
from fairjudge.verdicts.judging import as_judged

_SHOWN = ("method", "accuracy", "balanced_accuracy", "dp_gap", "eo_gap", "mutual_information")


@dataclass(frozen=True)
class Run:
    """What the stages of one run stored."""

    run_id: str
    started: float
    data: Data
    embeddings: dict[str, TableRef]
    tuned: Tuned | None
    demonstrations: dict[str, TableRef]
    metrics: TableRef


@stage
def record(job: Job, run: Run, cell: entries.CellOfStudy | None = None) -> Place:
    """Return the path of `result.json`. A study's `cell` is not registered."""
    settings = job.settings
    workspace = job.workspace
    table, setup = load(job, run.data)
    chosen = select.load_chosen(workspace, run.demonstrations)
    measured = workspace.read_note(run.metrics, Measured)
    outcome = Outcome(run.started, table, setup, chosen, measured, run.tuned)
    out = settings.out or workspace.runs / run.run_id
    result = result_of(job, outcome)
    result.update({"mlflow_run_id": run.run_id, "out": str(out)})
    saved = classifier_of(job, outcome, result)

    # MLflow gets its copies from here, because another run may be writing to `out`.
    with tempfile.TemporaryDirectory() as temporary, removed_if_killed(Path(temporary)):
        folder = Path(temporary)
        if result["has_prompt"]:
            write_text(folder / "prompt.txt", saved.prompt.fill(ROW_SLOT))
        if result["has_classifier"]:
            saved.write(folder)
            if scorecard := scorecard_rows(saved):
                write_table(folder / SCORECARD_FILE, pa.Table.from_pylist(scorecard))
            _log_model(job, saved, result, is_registered=cell is None)
        result["label_next"] = _write_label_next(job, table, measured.label_next, folder)
        result["checksums"] = _checksums(settings, folder / "classifier.json")
        write_reports(folder, result, saved, redact=settings.redact)
        if result["flips"]:
            write_table(folder / PAIRS_FILE, workspace.read(run.metrics.sibling(FLIPPED_PAIRS)))
        write_json(folder / "demonstrations.json", result["demonstrations"])
        predictions = workspace.path_of(run.metrics.sibling("predictions"))
        copy_tree(predictions, folder / "predictions.parquet")
        params = entries.mlflow_params(result)
        deliver(workspace, result, folder, params, entries.mlflow_metrics(result))
    publish(workspace, entries.catalog_entry(result, cell), _tables(job, run))
    if result["registry"]:
        with release_lock(workspace):
            mark_runs(workspace, job.name)

    judged = as_judged(result)
    methods = {settings.method: judged, **judged["comparisons"]}
    metrics = [{"method": name, **figures["metrics"]} for name, figures in methods.items()]
    show_table("demonstrations", result["demonstrations"], ["row_id"])
    show_table("metrics", metrics, _SHOWN)
    return out / "result.json"


def deliver(
    workspace: Workspace,
    result: Result | Audit,
    folder: Path,
    params: Record,
    metrics: Iterable[entries.Metric],
) -> None:
    """Add `result.json` to the files in `folder`, and give them to the user and to MLflow."""
    write_json(folder / "result.json", result)
    is_audit = "impact_ratios" in result
    move_into(place_of(result["out"]), folder, AUDIT_FILES if is_audit else RUN_FILES)
    run_id = result["mlflow_run_id"]
    # That file has the columns that were not read.
    files = sorted(file for file in folder.iterdir() if file.name != LABEL_NEXT_FILE)
    log_run(workspace, run_id, params=params, metrics=metrics, data=result["data"], files=files)


def _checksums(settings: Settings, classifier: Path) -> list[Record]:
    """List the SHA-256 of the classifier, and of each source that is one file, as it was read."""
    own_table = None if settings.source in BUILT_IN else source_of(settings)
    checksums = []
    with opening_once() as opened:
        for source in filter(None, [own_table, unlabelled_of(settings)]):
            snapshot = source.snapshot(opened)
            if not snapshot.has_parts:
                name = short_name(source.address)
                checksums.append({"file": name, "sha256": snapshot.content_digest()})
    if classifier.exists():
        checksums.append({"file": classifier.name, "sha256": file_sha256(classifier)})
    return checksums


def _log_model(job: Job, saved: SavedClassifier, result: Result, *, is_registered: bool) -> None:
    run_id = result["mlflow_run_id"]
    for role in saved.roles:
        name = getattr(job.settings, role)
        is_served = role == "model" and job.settings.base_url
        if name.startswith(PYTHON_PREFIX) and not is_served:
            job.models.function(name, flag_of(role))  # Its module goes along.
    log_model(job.workspace, run_id, saved)
    if not is_registered:
        return
    if len(registry_template(saved.prompt)) > LONGEST_PROMPT:
        result["warnings"].append(
            "The prompt is too long for MLflow's registry, so it is not there."
        )
    else:
        version = register(job.workspace, job.name, saved, run_id, entries.verdicts(result))
        result["registry"] = asdict(version)


def _write_label_next(job: Job, table: Table, wanted: list[int], folder: Path) -> int:
    """Returns how many rows it asks for. None are, if the source has changed during the run."""
    if not wanted:
        return 0
    grid = source_rows(job.settings) or read_source(job.settings)
    if job.settings.define:
        grid = with_label_column(grid, table.facts.label_column, job.settings.define)
    if grid.digest() != table.facts.digest:
        return 0
    remember_request(job.workspace.label_requests, table, wanted)
    # With the mark by which a spreadsheet knows UTF-8.
    with (folder / LABEL_NEXT_FILE).open("w", encoding="utf-8-sig", newline="") as file:
        write_rows(file, grid, wanted)
    return len(wanted)


def _tables(job: Job, run: Run) -> list[TableRef]:
    """Those that DuckDB shows for this run."""
    demonstrations = run.demonstrations[job.settings.method]
    tables = [run.data.rows, run.data.rows.sibling(UNLABELLED), run.data.texts]
    tables += list(run.embeddings.values())[:1]
    tables += [demonstrations, *map(demonstrations.sibling, select.SIBLINGS)]
    tables += [run.metrics, *map(run.metrics.sibling, evaluate.SIBLINGS)]
    return [table for table in tables if job.workspace.has(table)]
