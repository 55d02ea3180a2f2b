"""The training rows' embeddings, the jury and the pool of candidates, as stored tables."""

import pyarrow as pa

from fairjudge.connectors.store.workspace import TableRef
from fairjudge.countdown import countdown
from fairjudge.judge.search.diversity import choose_candidates, choose_jurors
from fairjudge.judge.sizes import Sizes
from fairjudge.pipeline.records import Data, EmbeddingsNote, SearchTables
from fairjudge.pipeline.serialize.splits import load_split
from fairjudge.pipeline.serialize.stage import row_format
from fairjudge.progress import progress
from fairjudge.tasks.job import Job

_VERSION = 1


def store_embeddings(job: Job, data: Data) -> TableRef:
    workspace, embedder = job.workspace, job.embedder
    shown = row_format(job, data.rows).spelled_out()
    table = TableRef.of("embeddings", _VERSION, data.rows, shown.columns, shown.names, embedder.key)
    if not workspace.has_with_note(table):
        train = load_split(workspace, data, "train", text="description")
        with progress("Embedding", len(train)) as bar:
            vectors = embedder.stored(workspace, train.texts, bar.advance)
        column = pa.FixedSizeListArray.from_arrays(vectors.ravel(), vectors.shape[1])
        note = EmbeddingsNote(**embedder.description, warnings=embedder.warnings(train.texts))
        workspace.write_note(table, note)
        workspace.write(table, pa.table({"row_id": train.row_ids, "embedding": column}))
    return table


def store_jury(job: Job, data: Data, embeddings: TableRef, sizes: Sizes) -> TableRef:
    """Choose diverse jurors from each cell of the training rows (Eq. 13)."""
    settings, workspace = job.settings, job.workspace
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


def store_candidates(
    job: Job, data: Data, embeddings: TableRef, jury: TableRef, count: int
) -> SearchTables:
    """Choose `count` diverse training rows outside the jury (Eq. 14)."""
    settings, workspace = job.settings, job.workspace
    table = TableRef.of("candidates", _VERSION, jury, count)
    if not workspace.has(table):
        train = load_split(workspace, data, "train", text="description")
        countdown().begin(f"select {settings.method}")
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
