"""An audit of a frame, without Prefect, MLflow or a workspace."""

from pathlib import Path

from fairjudge.auditing.audit import audit_in_memory
from fairjudge.connectors.models.sources import with_callables_named
from fairjudge.connectors.tables.typed import read_frame
from fairjudge.progress import quiet
from fairjudge.settings.audit import AuditSettings
from fairjudge.settings.declaring import parse


def audited(frame, **settings):
    """Returns an `Audited`: its `result` and its tables."""
    parsed = parse(AuditSettings, with_callables_named({"source": "table.csv", **settings}))
    with quiet():
        return audit_in_memory(parsed, read_frame(frame), module_folders=[str(Path.cwd())])
