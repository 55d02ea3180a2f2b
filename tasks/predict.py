"""Share the rows of a large prediction among the GPU pool's workers."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from fairjudge.addresses import Place, place_of
from fairjudge.classifier import Classifier
from fairjudge.connectors.orchestration import pools
from fairjudge.connectors.orchestration.embedded import require_server
from fairjudge.connectors.tables.grid import Grid
from fairjudge.errors import FairjudgeError
from fairjudge.fitting.job import Job
from fairjudge.model.file import SavedClassifier
from fairjudge.prediction_parts import Part, split_into_parts, store_answers
from fairjudge.progress import say
from fairjudge.settings import Settings
from fairjudge.settings.declaring import Role
from fairjudge.tasks.handoff import call_on_pool
from fairjudge.tasks.opening import open_job
from fairjudge.tasks.sending import parcel_for_one_job
from fairjudge.tasks.stage import stage


@stage
def answer_parts(job: Job, saved: SavedClassifier, parts: list[Part], reasons: int) -> list[str]:
    """Answer one worker's parts, and return the file of each part's answers."""
    settings = job.settings.model_dump(include=set(Settings.names(Role.AT_LOAD)))
    classifier = Classifier(saved, open_models=job.models, anyway=False, **settings)
    return [str(file) for file in store_answers(classifier, job.workspace, parts, reasons)]


def answer_on_pool(
    saved: SavedClassifier, settings: Settings, blocks: Iterable[Grid], folder: Path, reasons: int
) -> list[tuple[Part, Place]]:
    """Share the rows among the GPU workers. Return each part in `folder`, with its answers' file."""
    require_server()
    capacity = pools.capacity_of(pools.GPU_STAGE)
    parts = list(split_into_parts(blocks, folder, capacity))
    workers = min(capacity, len(parts))
    with open_job(settings) as job, parcel_for_one_job(job.workspace) as parcel:
        parcel.add_files(settings, job.models.module_folders)
        copies = [replace(part, file=str(parcel.add_copy(Path(part.file)))) for part in parts]
        calls = {
            f"predict {settings.source_name}, {turn + 1} of {workers}": (
                saved,
                copies[turn::workers],
                reasons,
            )
            for turn in range(workers)
        }
        say(f"Handed to {workers} of the GPU pool's workers. Ctrl-C cancels the work.")
        shares = call_on_pool(answer_parts, job, calls, parcel.parameter["sent"])
    for share in shares:
        if isinstance(share, FairjudgeError):
            raise share
    return [(part, place_of(shares[n % workers][n // workers])) for n, part in enumerate(parts)]
