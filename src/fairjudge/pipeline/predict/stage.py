"""Apply a saved classifier within a job."""

from fairjudge.connectors.models.stored_models import StoredModels
from fairjudge.core.cost import Cost
from fairjudge.model.features import Values
from fairjudge.model.file import SavedClassifier
from fairjudge.model.predictor import Predictions
from fairjudge.progress import progress
from fairjudge.tasks.job import Job


def apply_saved(
    job: Job, saved: SavedClassifier, values: Values, title: str
) -> tuple[Predictions, Cost]:
    """Its answers to these rows, under its own models and threshold."""
    own, texts = job.with_model_of(saved), [saved.row_format.text(row) for row in values]
    if saved.predictor.asks_model and own.settings != job.settings:
        job.models.close_language_models()  # Two large models may not fit on the device at once.
    with (
        progress(title, len(set(texts))) as bar,
        StoredModels(job.workspace, own, saved.label_words, bar.advance) as models,
    ):
        return saved.predictor.answers(models, texts, lambda: values), models.cost
