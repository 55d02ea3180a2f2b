"""Stages 4 and 5: the jury, and the pruned pool of candidates."""

from dataclasses import dataclass

from fairjudge.connectors.store.workspace import TableRef, Workspace
from fairjudge.core.search.diversity import choose_candidates, choose_jurors
from fairjudge.pipeline.sizes import Sizes
from fairjudge.progress import progress
from fairjudge.settings import Settings
from fairjudge.tasks.stage import Data, load_split, stage

_VERSION = 1


@dataclass(frozen=True)
class SearchTables:
    embeddings: TableRef
    jury: TableRef
    candidates: TableRef


@stage
def build_jury(settings: Settings, data: Data, embeddings: TableRef, sizes: Sizes) -> TableRef:
    workspace = Workspace(settings.workspace)
    table = TableRef.of(
        "jury",
        _VERSION,
        embeddings,
        sizes.jury_size,
        sizes.jury_groups,
        settings.seed,
        settings.jury_sampling,
    )
    if not workspace.has(table):
        train = load_split(workspace, data, "train", text="description")
        jury = choose_jurors(
            workspace.read_matrix(embeddings, "embedding"),
            groups=train.groups,
            labels=train.labels,
            per_cell=sizes.jury_size,
            seated=[train.group_names.index(name) for name in sizes.jury_groups],
            seed=settings.seed,
            sampling=settings.jury_sampling,
        )
        workspace.write(table, train.ranked(jury))
    return table


@stage
def prune(
    settings: Settings, data: Data, embeddings: TableRef, jury: TableRef, count: int
) -> Pools:
    workspace = Workspace(settings.workspace)
    table = TableRef.of("candidates", _VERSION, jury, count)
    if not workspace.has(table):
        train = load_split(workspace, data, "train", text="description")
        with progress("Pruning", count) as bar:
            candidates = choose_candidates(
                workspace.read_matrix(embeddings, "embedding"),
                jury=train.positions(workspace.read(jury)["row_id"]),
                count=count,
                seed=settings.seed,
                on_pick=bar.advance,
            )
        workspace.write(table, train.ranked(candidates))
    return SearchTables(embeddings, jury, table)
