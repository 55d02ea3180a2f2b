"""Start and end a job that has a workspace."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from fairjudge.connectors.models.opening import OpenModels
from fairjudge.connectors.orchestration.schedules import require_valid_schedule
from fairjudge.connectors.sources.snapshots import opening_once, sent_modules
from fairjudge.connectors.store.activity import holding
from fairjudge.connectors.store.catalog import repair_paths
from fairjudge.connectors.store.files import naming_bucket_faults
from fairjudge.connectors.store.workspace import Workspace
from fairjudge.fitting.job import Job
from fairjudge.settings import Settings


@contextmanager
def open_job(
    settings: Settings, module_folders: Sequence[str] = (), sent: str | None = None
) -> Iterator[Job]:
    """Keeps `fairjudge disk` off the job's workspace, and frees its models afterwards.

    `sent` is the folder with copies of the files that this machine cannot see.
    """
    require_valid_schedule(settings.schedule)
    with naming_bucket_faults(settings.workspace), opening_once(sent):
        models = OpenModels([*sent_modules(), *module_folders, str(Path.cwd())])
        job = Job(settings, models, Workspace(settings.workspace))
        try:
            with holding(job.workspace):
                repair_paths(job.workspace)
                yield job
        finally:
            models.close_language_models()
            models.calls.close()
