"""What takes up a workspace's disk space, and removing what can be made again."""

import re
from collections.abc import Collection
from pathlib import Path

from fairjudge.addresses import Place
from fairjudge.connectors.store.activity import alone
from fairjudge.connectors.store.catalog import damaged_records, read_records
from fairjudge.connectors.store.workspace import Workspace
from fairjudge.errors import InputError

KINDS = {
    "leftovers": "files of stopped runs, and tables that no finished run shows",
    "embeddings": "stored embeddings; freed, they are computed again when next needed",
    "scores": "stored model scores; freed, the model is asked again when next needed",
    "downloads": "downloaded data sets; freed, they are fetched again",
    "logs": "the logs of `fairjudge up`",
    "tables": "the tables of finished runs; never freed",
    "results": "runs, studies, MLflow and all else; never freed",
}
FREEABLE = tuple(KINDS)[:5]

_HASH = "[0-9a-f]{32}"
_PARTIAL = rf"\.{_HASH}\.partial"


def _own_names(workspace: Workspace) -> list[tuple[Place, str, str]]:
    """Each folder, the paths in it that fairjudge writes, and their kind.

    A workspace may be a folder of the user's, whose own files are never to be removed.
    """
    downloaded = r"compas/compas-scores-two-years\.csv|law_school/bar_pass_prediction\.csv"
    return [
        (workspace.embeddings, rf"{_HASH}/{_HASH}\.parquet", "embeddings"),
        (workspace.scores, rf"{_HASH}/{_HASH}\.parquet", "scores"),
        (workspace.rankings, rf"{_HASH}\.json", "scores"),
        (workspace.downloads, rf"{downloaded}|acs/csv_p[a-z]{{2}}\.zip", "downloads"),
        (workspace.logs, r"(prefect|mlflow|worker-cpu|worker-gpu-\d+)\.log", "logs"),
        (workspace.handoffs, rf"{_HASH}\.(json|reply\.json|calls)", "leftovers"),
        (workspace.handoffs, rf"{_HASH}\.calls/\d+", "leftovers"),
        (workspace.sent, rf"{_HASH}/.+", "leftovers"),
        (workspace.predicting, rf"{_HASH}(/.+|\.parquet)", "scores"),
        (workspace.tables, rf"[a-z_]+-{_HASH}\.(parquet|json)", "tables"),
    ]


def _files(workspace: Workspace) -> dict[str, list[Place]]:
    def key(file: str | Place) -> str:
        return Path(str(file)).stem.rpartition("-")[2]

    names = _own_names(workspace)
    shown = {key(file) for record in read_records(workspace) for file in record["tables"].values()}

    def kind_of(file: Place) -> str:
        if re.fullmatch(_PARTIAL, file.name):
            return "leftovers"
        for folder, pattern, kind in names:
            if re.fullmatch(f"{re.escape(folder.as_posix())}/(?:{pattern})", file.as_posix()):
                return "leftovers" if kind == "tables" and key(file) not in shown else kind
        return "results"

    by_kind: dict[str, list[Place]] = {kind: [] for kind in KINDS}
    for file in workspace.root.rglob("*"):
        if file.is_file() and not file.is_symlink():
            by_kind[kind_of(file)].append(file)
    return by_kind


def usage(workspace: Workspace) -> dict[str, int]:
    """Count the bytes of each kind of file."""
    return {kind: sum(map(_size, files)) for kind, files in _files(workspace).items()}


def free(workspace: Workspace, kinds: Collection[str]) -> int:
    """Delete the files of these kinds, and return the bytes freed."""
    if "leftovers" in kinds and (damaged := damaged_records(workspace)):
        raise InputError(
            f"{damaged[0]} is damaged, so its run's tables would pass for leftovers. Restore it, or "
            "delete it to give them up."
        )
    with alone(workspace):
        by_kind = _files(workspace)
        files = {file for kind in kinds for file in by_kind[kind]}
        freed = 0
        for file in files:
            freed += _size(file)
            file.unlink()
    return freed


def _size(file: Place) -> int:
    try:
        return file.stat().st_size
    except FileNotFoundError:  # A running job has merged or renamed it.
        return 0
