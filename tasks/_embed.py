"""Stage 3: an embedding for each training row."""

import numpy as np
import pyarrow as pa

from fairjudge._progress import progress
from fairjudge.connectors._cache import VectorCache
from fairjudge.connectors._embedders import Embedder
from fairjudge.connectors._workspace import TableRef, Workspace
from fairjudge.core._arrays import Floats
from fairjudge.settings import Settings
from fairjudge.tasks._stage import Data, load_split, stage
from fairjudge.tasks._wording import row_format

_VERSION = 1
_BATCH_SIZE = 256


@stage
def embed(settings: Settings, data: Data) -> TableRef:
    workspace = Workspace(settings.workspace)
    embedder = Embedder(settings.embedder, settings.device)
    shown = row_format(settings, workspace.read_note(data.rows))
    table = TableRef.of("embeddings", _VERSION, data.rows, shown.columns, shown.names, embedder.key)
    if not workspace.has(table):
        train = load_split(workspace, data, "train", text="description")
        vectors = _vectors(workspace, embedder, train.texts)
        column = pa.FixedSizeListArray.from_arrays(vectors.ravel(), vectors.shape[1])
        workspace.write_note(table, embedder.description)
        workspace.write(table, pa.table({"row_id": train.row_ids, "embedding": column}))
    return table


def _vectors(workspace: Workspace, embedder: Embedder, texts: list[str]) -> Floats:
    folder = workspace.root / "cache" / "embeddings" / embedder.key
    with VectorCache(folder, np.float32) as cache, progress("Embedding", len(texts)) as bar:
        return cache.fetch(texts, embedder, batch_size=_BATCH_SIZE, on_progress=bar.advance)
