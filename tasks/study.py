"""A study's last stage."""

import tempfile
from pathlib import Path

from fairjudge.addresses import Place
from fairjudge.connectors.config.study_file import Study
from fairjudge.connectors.orchestration.artifacts import show_table
from fairjudge.connectors.store.workspace import Workspace
from fairjudge.report.study_tables import METRICS
from fairjudge.tasks.stage import stage
from fairjudge.tasks.study_files import CellOutcome, write_study


@stage
def summarize(
    workspace: Workspace, study: Study, outcomes: dict[str, CellOutcome], run_id: str
) -> Place:
    """Returns the path of `study.json`."""
    with tempfile.TemporaryDirectory() as folder:
        document = write_study(workspace, study, outcomes, run_id, Path(folder))
    show_table("results", document["rows"], ("dataset", "k", "model", "method", *METRICS))
    show_table("failed-cells", document["failed"])
    return study.out / "study.json"
