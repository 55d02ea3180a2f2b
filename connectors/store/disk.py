"""What takes up a workspace's disk space, and removing what can be made again."""

from collections.abc import Iterable
from pathlib import Path

from fairjudge.connectors.store.activity import alone
from fairjudge.connectors.store.catalog import read_records
from fairjudge.connectors.store.workspace import Workspace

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

_SIBLINGS = ("steps-", "jury-", "predictions-", "comparisons-")


def _files(workspace: Workspace) -> dict[str, list[Path]]:
    def key(file: str | Path) -> str:
        return Path(file).stem.rpartition("-")[2]

    folders = {
        workspace.embeddings: "embeddings",
        workspace.scores: "scores",
        workspace.rankings: "scores",
        workspace.downloads: "downloads",
        workspace.logs: "logs",
        workspace.handoffs: "leftovers",
    }
    shown = {key(file) for record in read_records(workspace) for file in record["tables"].values()}
    found: dict[str, list[Path]] = {kind: [] for kind in KINDS}
    for file in workspace.root.rglob("*"):
        if file.is_file() and not file.is_symlink():
            kind = next((k for f, k in folders.items() if file.is_relative_to(f)), "results")
            if file.is_relative_to(workspace.tables):
                kind = "tables" if key(file) in shown else "leftovers"
            is_partial = file.suffix == ".partial" and file.name.startswith(".")
            found["leftovers" if is_partial else kind].append(file)
    return found


def usage(workspace: Workspace) -> dict[str, int]:
    """Bytes of each kind."""
    return {kind: sum(map(_size, files)) for kind, files in _files(workspace).items()}


def free(workspace: Workspace, kinds: Iterable[str]) -> int:
    """Returns the bytes freed."""
    with alone(workspace):
        found, freed = _files(workspace), 0
        files = {file for kind in kinds for file in found[kind]}
        # A table that its note describes goes first: while it exists, its siblings must too.
        for file in sorted(
            files, key=lambda f: f.suffix == ".json" or f.name.startswith(_SIBLINGS)
        ):
            freed += _size(file)
            file.unlink()
    return freed


def _size(file: Path) -> int:
    try:
        return file.stat().st_size
    except FileNotFoundError:  # A running job has merged or renamed it.
        return 0
