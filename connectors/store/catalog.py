"""`fairjudge.duckdb`: every finished run's tables under plain names, wherever the workspace lies."""

import glob
import sqlite3
import tempfile
from collections.abc import Iterable, Mapping
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path, PurePath

import pyarrow as pa

from fairjudge.addresses import Place
from fairjudge.connectors.store.files import copy_tree, read_json_if_whole, write_json
from fairjudge.connectors.store.locks import lock_at
from fairjudge.connectors.store.paths import WorkspacePaths
from fairjudge.connectors.store.sql import Connection, connect, literal, statement
from fairjudge.connectors.store.workspace import TableRef, Workspace
from fairjudge.documents import Record
from fairjudge.progress import say
from fairjudge.upgrade import upgraded_catalog_entry

_RECORDS = "[0-9a-f]" * 32 + ".json"
_MLFLOW_PATHS = (
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("model_versions", "source"),
    ("model_versions", "storage_location"),
)


def publish(
    workspace: Workspace, run: Record, tables: Iterable[TableRef], *, is_audit: bool = False
) -> None:
    """Record a run or an audit, and rebuild the catalog."""
    run = {**run, "finished": datetime.now(UTC).isoformat()}
    record = {"run": run, "tables": {t.name: t.file for t in tables}, "is_audit": is_audit}
    write_json(workspace.records / f"{run['run_id']}.json", record)
    rebuild(workspace)


def amend(workspace: Workspace, facts_by_run: Mapping[str, Record]) -> None:
    """Change what is recorded of some runs, and rebuild the catalog if that is news."""
    changed = False
    for run_id, facts in facts_by_run.items():
        file = workspace.records / f"{run_id}.json"
        record = read_json_if_whole(file)
        if record and not facts.items() <= record["run"].items():
            write_json(file, record | {"run": record["run"] | facts})
            changed = True
    if changed:
        rebuild(workspace)


def read_records(workspace: WorkspacePaths) -> list[Record]:
    """Give each finished run's facts (`run`) and the file of each of its tables (`tables`)."""
    records = map(read_json_if_whole, workspace.records.glob(_RECORDS))
    return [record for record in records if record]


def find_table(workspace: Workspace, run_id: str, name: str) -> TableRef | None:
    record = read_json_if_whole(workspace.records / f"{run_id}.json")
    if not record or name not in record["tables"]:
        return None
    table = TableRef.from_file(record["tables"][name])
    return table if workspace.has(table) else None


def damaged_records(workspace: Workspace) -> list[Place]:
    return [path for path in workspace.records.glob(_RECORDS) if not read_json_if_whole(path)]


def rebuild(workspace: Workspace) -> None:
    """Write the catalog as a new file, because anyone who has the old one open would block a writer."""
    for path in damaged_records(workspace):
        say(f"Warning: {path} is damaged, so DuckDB does not show its run. Delete it.")
    # Elsewhere first, because DuckDB misplaces its log if a folder's name has a question mark.
    with lock_at(workspace.lock_file("catalog")), tempfile.TemporaryDirectory() as folder:
        if records := read_records(workspace):
            with connect(Path(folder, "catalog")) as connection:
                _create_views(connection, workspace, records)
            copy_tree(Path(folder, "catalog"), workspace.catalog)


def _create_views(connection: Connection, workspace: Workspace, records: list[Record]) -> None:
    runs = [upgraded_catalog_entry(r["run"]) for r in records if not r.get("is_audit")]
    audits = [record["run"] for record in records if record.get("is_audit")]
    for name, entries in {"runs": runs, "audits": audits}.items():
        if entries:
            connection.register("records", pa.Table.from_pylist(entries))
            connection.execute(statement(name))

    # One listing is much quicker than a request to a bucket for each table.
    listed = {f"tables/{file.name}" for file in workspace.tables.glob("*.parquet")}
    is_local = isinstance(workspace.root, Path)
    tables = [
        {"run_id": record["run"]["run_id"], "name": name, "path": str(workspace.root / file)}
        for record in records
        for name, file in record["tables"].items()
        if file in listed and (not is_local or workspace.has(TableRef.from_file(file)))
    ]
    if not isinstance(workspace.root, Path):
        connection.register_filesystem(workspace.root.fs)
    connection.from_arrow(pa.Table.from_pylist(tables)).create("run_tables")
    connection.execute("CREATE SCHEMA latest")
    for name in {table["name"] for table in tables}:
        paths = sorted({table["path"] for table in tables if table["name"] == name})
        files = ", ".join(literal(glob.escape(path)) for path in paths)
        kind = "audits" if name == "impact_ratios" or not runs else "runs"
        connection.execute(
            statement("view").format(name=f'"{name}"', files=f"[{files}]", kind=kind)
        )
        if name == "metrics":
            connection.execute(statement("study_cells"))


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
