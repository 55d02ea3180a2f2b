"""Start and end a job that has a workspace."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from fairjudge.addresses import Place
from fairjudge.connectors.models.opening import OpenModels
from fairjudge.connectors.orchestration.schedules import require_valid_schedule
from fairjudge.connectors.sources.snapshots import opening_once, sent_modules
from fairjudge.connectors.store.activity import holding
from fairjudge.connectors.store.catalog import repair_paths
from fairjudge.connectors.store.files import naming_bucket_faults
from fairjudge.connectors.store.privacy import as_closed_as
from fairjudge.connectors.store.workspace import Workspace
from fairjudge.fitting.job import Job
from fairjudge.settings import Settings
from fairjudge.settings.audit import AuditSettings

_INPUTS = ("source", "unlabelled", "data", "prompt", "swap")


@contextmanager
def reading_privately(*runs: Settings | AuditSettings, sent: str | None = None) -> Iterator[None]:
    """Open each source once, leave no copy of it, and write nothing more openly than it."""
    inputs = [getattr(settings, name, None) for settings in runs for name in _INPUTS]
    outputs = [place for settings in runs for place in (settings.workspace, settings.out)]
    with opening_once(sent), as_closed_as(inputs, outputs):
        yield


@contextmanager
def using_workspace(root: Place) -> Iterator[Workspace]:
    """Open a workspace, and keep `fairjudge disk` off it until the block ends."""
    with naming_bucket_faults(root), holding(workspace := Workspace(root)):
        repair_paths(workspace)
        yield workspace


@contextmanager
def open_job(
    settings: Settings, module_folders: Sequence[str] = (), sent: str | None = None
) -> Iterator[Job]:
    """Yield a job with its workspace, and free its models afterwards.

    `sent` is the folder with copies of the files that this machine cannot see.
    """
    require_valid_schedule(settings.schedule)
    with reading_privately(settings, sent=sent), using_workspace(settings.workspace) as workspace:
        models = OpenModels([*sent_modules(), *module_folders, str(Path.cwd())])
        try:
            yield Job(settings, models, workspace)
        finally:
            models.close_language_models()
            models.calls.close()
