"""DuckDB's views and MLflow's store hold absolute paths, which go stale when a workspace moves."""

import sqlite3
from contextlib import closing
from pathlib import Path, PurePath

from fairjudge.connectors.store.catalog import read_records, rebuild
from fairjudge.connectors.store.files import read_json_if_whole, write_json
from fairjudge.connectors.store.locks import lock_at
from fairjudge.connectors.store.paths import WorkspacePaths
from fairjudge.connectors.store.workspace import Workspace

_MLFLOW_PATHS = (
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("model_versions", "source"),
    ("model_versions", "storage_location"),
)


def repair_paths(workspace: Workspace) -> None:
    """Point everything at where the workspace now lies. A repair that was cut short is repeated."""
    marker = workspace.location_file
    new = workspace.root
    if read_json_if_whole(marker) == {"root": str(new)}:
        return
    with lock_at(workspace.lock_file("location")):
        stored = read_json_if_whole(marker)
        if stored and (old := PurePath(stored["root"])) != PurePath(str(new)):
            _move_mlflow(workspace.mlflow_store, WorkspacePaths(Path(old)), workspace)
            for record in read_records(workspace):
                run = record["run"]
                out = PurePath(run["out"])
                if out.is_relative_to(old) and not out.is_relative_to(str(new)):
                    run["out"] = str(new.joinpath(*out.relative_to(old).parts))
                    write_json(workspace.records / f"{run['run_id']}.json", record)
            rebuild(workspace)
        write_json(marker, {"root": str(new)})


def _move_mlflow(store: Path, old: WorkspacePaths, new: WorkspacePaths) -> None:
    """MLflow has no call that changes where a run's artifacts lie."""
    if not (store.exists() and old.root.is_absolute()):
        return
    places = {"old": old.mlflow_artifacts.as_uri(), "new": new.mlflow_artifacts.as_uri()}
    with closing(sqlite3.connect(store, timeout=60)) as connection, connection:
        for table, column in _MLFLOW_PATHS:
            connection.execute(
                f"UPDATE {table} SET {column} = :new || substr({column}, length(:old) + 1) "
                f"WHERE substr({column}, 1, length(:old)) = :old",
                places,
            )
