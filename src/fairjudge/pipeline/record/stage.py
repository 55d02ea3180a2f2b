"""Write the run's files, and enter it in the catalog and in MLflow."""

import tempfile
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path

from fairjudge.addresses import place_of
from fairjudge.connectors.models.sources import PYTHON_PREFIX
from fairjudge.connectors.store.catalog import publish
from fairjudge.connectors.store.files import copy_tree, write_json, write_text
from fairjudge.connectors.store.run_folder import AUDIT_FILES, RUN_FILES, move_into
from fairjudge.connectors.store.workspace import TableRef, Workspace
from fairjudge.connectors.tables.export import write_table
from fairjudge.connectors.tracking.entries import (
    Metric,
    catalog_entry,
    mlflow_metrics,
    mlflow_params,
    verdicts,
)
from fairjudge.connectors.tracking.packaging import log_model
from fairjudge.connectors.tracking.registry import LONGEST_PROMPT, register, registry_template
from fairjudge.connectors.tracking.runs import log_run
from fairjudge.core.prompts import ROW_SLOT
from fairjudge.documents import Audit, Record, Result
from fairjudge.pipeline.evaluate.label_next import write_label_next
from fairjudge.pipeline.record.classifier import classifier_from
from fairjudge.pipeline.record.reports import write_reports
from fairjudge.pipeline.record.result import Outcome, candidates_of, result_of
from fairjudge.pipeline.records import HELD_OUT, CellOfStudy
from fairjudge.pipeline.serialize.stage import input_warnings, row_format
from fairjudge.settings import Settings
from fairjudge.swaps.pairs import FLIPPED_PAIRS, PAIRS_FILE
from fairjudge.tasks.job import Job


def record_run(job: Job, outcome: Outcome, cell: CellOfStudy | None) -> Result:
    settings, workspace, run_id = job.settings, job.workspace, outcome.run_id
    demonstrations = outcome.chosen[settings.method].demonstrations
    result = result_of(job.workspace, job.settings, outcome, input_warnings(job, outcome.data))
    classifier = classifier_from(
        job.workspace, job.settings, outcome, result, row_format(job, outcome.data.rows)
    )
    prompt = classifier.prompt.fill(ROW_SLOT)

    # MLflow gets its copies from here, because another run may be writing to `out`.
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        if result["has_prompt"]:
            write_text(folder / "prompt.txt", prompt)
        if result["has_classifier"]:
            classifier.write(folder)
            for role in classifier.roles:
                name, is_served = getattr(settings, role), role == "model" and settings.base_url
                if name.startswith(PYTHON_PREFIX) and not is_served:
                    job.models.function(name, f"--{role}")  # Its module goes along.
            log_model(workspace, run_id, classifier)
            if not cell and len(registry_template(classifier.prompt)) > LONGEST_PROMPT:
                result["warnings"].append(
                    "The prompt is too long for MLflow's registry, so it is not there."
                )
            elif not cell:
                version = register(workspace, job.name, classifier, run_id, verdicts(result))
                result["registry"] = asdict(version)
        result["label_next"] = write_label_next(
            job.workspace, job.settings, outcome.data.rows, outcome.measured.metrics, folder
        )
        write_reports(folder, result, prompt, classifier.label_words, redact=settings.redact)
        if result["flips"]:
            flipped = workspace.read(outcome.measured.metrics.sibling(FLIPPED_PAIRS))
            write_table(folder / PAIRS_FILE, flipped)
        write_json(folder / "demonstrations.json", result["demonstrations"])
        predictions = outcome.measured.metrics.sibling("predictions")
        copy_tree(workspace.path_of(predictions), folder / "predictions.parquet")
        deliver(workspace, result, folder, mlflow_params(result), mlflow_metrics(result))
    publish(
        workspace,
        catalog_entry(result, cell),
        _tables(job.workspace, job.settings, outcome, demonstrations),
    )
    return result


def deliver(
    workspace: Workspace,
    result: Result | Audit,
    folder: Path,
    params: Record,
    metrics: Iterable[Metric],
) -> None:
    """Add `result.json` to the files in `folder`, and give them to the user and to MLflow."""
    write_json(folder / "result.json", result)
    is_audit = "impact_ratios" in result
    move_into(place_of(result["out"]), folder, AUDIT_FILES if is_audit else RUN_FILES)
    run_id, files = result["mlflow_run_id"], sorted(folder.iterdir())
    log_run(workspace, run_id, params=params, metrics=metrics, data=result["data"], files=files)


def _tables(
    workspace: Workspace, settings: Settings, outcome: Outcome, demonstrations: TableRef
) -> list[TableRef]:
    metrics, search = outcome.measured.metrics, outcome.search
    return [
        outcome.data.rows,
        outcome.data.texts,
        *([search.embeddings, search.candidates] if search else []),
        *filter(None, [candidates_of(workspace, settings, outcome), outcome.data.unlabelled]),
        demonstrations.sibling("jury"),
        demonstrations.sibling("steps"),
        demonstrations,
        metrics.sibling("predictions"),
        metrics.sibling("comparisons"),
        *filter(workspace.has, [metrics.sibling(HELD_OUT), metrics.sibling(FLIPPED_PAIRS)]),
        metrics,
    ]
