"""Before a run: what it will read, show and cost, and whether its models can be opened."""

from collections.abc import Mapping

from fairjudge.connectors.models.servers.model import ServerModel
from fairjudge.documents import Confirmable, Inspection
from fairjudge.fitting.checks import as_prompted, check_job
from fairjudge.fitting.estimate import estimate_cost
from fairjudge.fitting.job import Job
from fairjudge.fitting.serializing import held_back_rows, prompt_warnings, setup_for, with_texts
from fairjudge.methods import has_limit, limits_to_check
from fairjudge.model.blend.budget import budget_of
from fairjudge.model.confirming import available_rows, expected_cells
from fairjudge.model.problem import Setup, Work
from fairjudge.report.advice import too_few_to_confirm
from fairjudge.table.disclosures import disclosures
from fairjudge.table.table import Table, TableFacts


def inspect_job(job: Job, table: Table, *, with_model: bool = True) -> Inspection:
    """Describe a job, or refuse it. No weights are loaded, and no server is asked."""
    table = with_texts(job, table)
    facts, setup = table.facts, setup_for(job, table)
    work = check_job(job, table, setup, with_model=with_model)
    confirmable, of_limit = _confirmable(job, setup, len(held_back_rows(table)))
    proxies, disclosed = disclosures(facts, facts.shown)
    prompted = as_prompted(job.method, setup)
    shots = min(2, job.settings.k, len(setup.train)) if job.method.shots else 0
    examples = prompted.train.examples(range(shots))
    return {
        **table.summary(),
        "shown_columns": facts.shown,
        "proxies": proxies,
        "read_alike": facts.read_alike if job.method.reads_alike else [],
        "label_words": list(setup.template.labels),
        "example": table.rows["text"][0],
        "prompt": prompted.template.prompt(examples).fill(prompted.train.texts[-1]),
        "confirmable": confirmable,
        "estimate": estimate_cost(job, table, setup, work, job.local_model if with_model else None),
        "warnings": input_warnings(job, facts, work) + of_limit + disclosed,
    }


def input_warnings(job: Job, facts: TableFacts, work: Mapping[str, Work]) -> list[str]:
    """Gather the warnings about the rows, the user's prompt and the jury."""
    warnings = [*facts.warnings, *facts.doubts]
    if job.settings.prompt and job.own_prompt:
        warnings += prompt_warnings(job.settings.prompt, job.own_prompt)
    return warnings + list(
        dict.fromkeys(text for planned in work.values() for text in planned.warnings)
    )


def check_models(job: Job, inspection: Inspection) -> None:
    """Open every model that the job needs, which refuses a wrong name before any work is done."""
    if isinstance(model := job.model, ServerModel):
        model.check(inspection["label_words"])
    if inspection["estimate"]["rows_to_embed"]:
        job.models.embedder(job.settings)
    if job.settings.define:
        job.models.entailment(job.settings)
    for method in job.methods.values():
        if method.weights_setting:
            job.model_to_train(method)


def _confirmable(job: Job, setup: Setup, test_rows: int) -> tuple[Confirmable, list[str]]:
    """Say what limit the rows could confirm, and warn if the job's is out of reach."""
    settings, method = job.settings, job.method
    limits, rows = limits_to_check(setup), available_rows(setup, method)
    cells, total = expected_cells(setup, rows, test_rows), rows.total + test_rows
    smallest, warnings = limits.smallest_confirmable(cells), []
    if has_limit(settings) and limits.max_gap < smallest:
        labelled = len(setup.train) + len(setup.validation) + test_rows
        share = (total - rows.unlabelled) / labelled if setup.has_labels_to_judge else 1
        warnings.append(too_few_to_confirm(total, smallest, limits, cells.sum(axis=0), share))
    if method.is_blend and not (settings.model or budget_of(setup).has_prose):
        warnings.append(f"No --model was given, so {settings.method} reads only the table.")
    if settings.unlabelled and not has_limit(settings):
        warnings.append("--unlabelled only helps to confirm a limit. Set one with --max-gap.")
    return {"rows": total, "smallest_gap": smallest}, warnings
