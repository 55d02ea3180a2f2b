"""Stage 3: an embedding for each training row."""

import pyarrow as pa

from fairjudge.connectors.models.embedders import open_embedder
from fairjudge.connectors.store.workspace import TableRef, Workspace
from fairjudge.pipeline.wording import row_format
from fairjudge.progress import progress
from fairjudge.settings import Settings
from fairjudge.tasks.stage import Data, load_split, stage

_VERSION = 1


@stage
def embed(settings: Settings, data: Data) -> TableRef:
    workspace = Workspace(settings.workspace)
    embedder = open_embedder(settings)
    shown = row_format(settings, data.rows).spelled_out()
    table = TableRef.of("embeddings", _VERSION, data.rows, shown.columns, shown.names, embedder.key)
    if not workspace.has(table):
        train = load_split(workspace, data, "train", text="description")
        with progress("Embedding", len(train)) as bar:
            vectors = embedder.stored(workspace, train.texts, bar.advance)
        column = pa.FixedSizeListArray.from_arrays(vectors.ravel(), vectors.shape[1])
        warnings = embedder.warnings(train.texts)
        workspace.write_note(table, {**embedder.description, "warnings": warnings})
        workspace.write(table, pa.table({"row_id": train.row_ids, "embedding": column}))
    return table
