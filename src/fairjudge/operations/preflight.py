"""Before a run: what it will read, show and cost, and whether its models can be opened.

The flow opens with the same stages. Running them first puts errors and the cost ahead of the start
of Prefect's server, and the flow then finds their tables stored.
"""

from contextlib import suppress

from fairjudge.connectors.models.local import LocalModel
from fairjudge.connectors.models.servers.model import ServerModel
from fairjudge.documents import Inspection
from fairjudge.errors import InputError
from fairjudge.model.blend.jury import prompt_format
from fairjudge.pipeline.ingest.stage import store_rows
from fairjudge.pipeline.plan.stage import make_plan
from fairjudge.pipeline.plan.timing import with_times
from fairjudge.pipeline.records import RowsNote
from fairjudge.pipeline.select.problem import setup_for
from fairjudge.pipeline.serialize.columns import shown_columns
from fairjudge.pipeline.serialize.disclosures import disclosures
from fairjudge.pipeline.serialize.splits import load_split
from fairjudge.pipeline.serialize.stage import input_warnings, store_texts, template_for
from fairjudge.tasks.job import Job


def survey(job: Job, *, timed: bool = True) -> Inspection:
    """With `timed`, also how long this machine would take. No weights are loaded."""
    warnings: list[str] = []
    workspace, data = job.workspace, store_texts(job, store_rows(job, warnings.append))
    planned, train = make_plan(job, data), load_split(workspace, data, "train")
    estimate, template = planned.estimate, template_for(job, data.rows)
    if timed and estimate["tokenizer_used"] and isinstance(model := job.model, LocalModel):
        embedder = None
        with suppress(
            InputError
        ):  # `inspect` needs no embedder, and a run refuses a bad one later.
            embedder = job.embedder if estimate["rows_to_embed"] else None
        estimate = with_times(estimate, model, embedder)
    warnings += input_warnings(job, data) + planned.sizes.warnings + planned.warnings
    columns = list(shown_columns(job.workspace, job.settings, data.rows))
    proxies, disclosed = disclosures(job.workspace, data.rows, columns)
    if job.method.select_on_parts:
        shown_as = prompt_format(setup_for(job, data))
        train, template = train.written_as(shown_as), shown_as.template
    shown = min(2, job.settings.k) if job.method.shots else 0
    return {
        **workspace.read_note(data.rows, RowsNote).summary(),
        "shown_columns": columns,
        "proxies": proxies,
        "label_words": list(template.labels),
        "example": workspace.read(data.texts, ["text"])["text"][0].as_py(),
        "prompt": template.prompt(train.examples(range(shown))).fill(train.texts[-1]),
        "confirmable": planned.confirmable,
        "estimate": estimate,
        "warnings": warnings + disclosed,
    }


def check_models(job: Job, label_words: list[str]) -> None:
    """Open every model that the job needs, which refuses a wrong name before any work is done."""
    if isinstance(model := job.model, ServerModel):
        model.check(label_words)
    for method in job.methods.values():
        if method.uses_jury or method.uses_embedder:
            job.models.embedder(job.settings)
        if method.weights_setting:
            job.model_to_train(method)
