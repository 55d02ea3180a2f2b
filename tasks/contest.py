"""After a refresh: score the challenger and the champion on the same rows."""

from fairjudge.connectors.models.stored_scores import stored_scorer
from fairjudge.connectors.tracking.registry import Version, classifier_of
from fairjudge.core.fairness.metrics import tally
from fairjudge.core.scoring import classify
from fairjudge.pipeline.job import Job
from fairjudge.pipeline.problem import setup_for
from fairjudge.pipeline.records import Contest, Data
from fairjudge.progress import progress
from fairjudge.report.confirmation import confirm, measure
from fairjudge.report.documents import Confirmation, Figures
from fairjudge.tasks.stage import stage


@stage
def contest(job: Job, data: Data, versions: list[Version]) -> Contest:
    """Each version's figures on the current validation rows, under its own model and threshold."""
    workspace, setup = job.workspace, setup_for(job, data)
    rows = setup.validation
    found: list[Confirmation | Figures] = []
    given = []
    for version in versions:
        saved = classifier_of(workspace, version)
        texts = [saved.row_format.text(values) for values in rows.features()]
        own = job.with_model_of(saved)
        if own.settings != job.settings:
            # Two large models may not fit on the device at once.
            job.models.close_language_models()
        words, answers = saved.label_words, rows.labels
        with (
            stored_scorer(workspace, own.model, words) as score,
            progress(f"Scoring version {version.version}", len(texts)) as bar,
        ):
            score.on_asked = bar.advance
            if texts:
                answers, _ = classify(score, saved.prompt, texts, saved.offsets)
        given.append(answers)
        counts = tally(rows.groups, rows.labels, answers, setup.shape)
        if job.has_limit:
            found.append(
                confirm(
                    counts,
                    job.limits(setup),
                    label_names=saved.labels,
                    group_names=rows.group_names,
                    copies=data.copies,
                )
            )
        else:
            found.append(measure(counts, setup.gap))
    return Contest(found, int((given[0] != given[1]).sum()) if len(given) > 1 else None)
