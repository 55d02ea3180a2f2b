"""Answer a share of the rows of a large prediction."""

from fairjudge.classifier import Classifier
from fairjudge.fitting.job import Job
from fairjudge.model.file import SavedClassifier
from fairjudge.prediction_parts import Part, store_answers
from fairjudge.settings import Settings
from fairjudge.settings.declaring import Role
from fairjudge.tasks.stage import stage


@stage
def answer_parts(job: Job, saved: SavedClassifier, parts: list[Part], reasons: int) -> list[str]:
    """Answer one worker's parts, and return the file of each part's answers."""
    settings = job.settings.model_dump(include=set(Settings.names(Role.AT_LOAD)))
    classifier = Classifier(saved, open_models=job.models, anyway=False, **settings)
    return [str(file) for file in store_answers(classifier, job.workspace, parts, reasons)]
