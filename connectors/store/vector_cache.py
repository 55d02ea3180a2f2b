"""Vectors stored by the text that gave them: a row's embedding, or a prompt's label scores."""

import hashlib
import time
import uuid
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from types import TracebackType
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from fairjudge.addresses import Place
from fairjudge.connectors.store.files import on_disk, replacing
from fairjudge.core.arrays import Floats

_KEY_BYTES = 16
_MERGED_BYTES = 32 * 2**20
_UPLOAD_SECONDS = 5.0


class VectorCache:
    """A folder of immutable Parquet shards, which any number of processes may share.

    Each batch is written as soon as it is computed, or within seconds in a bucket. On closing, a
    process merges its own shards. Without a folder, the vectors are only kept in memory.
    """

    def __init__(self, folder: Place | None, dtype: type[np.floating[Any]]) -> None:
        self._folder = folder
        self._dtype = dtype
        self._vectors: dict[bytes, bytes] = {}
        self._written: list[tuple[Place, list[bytes]]] = []
        self._unwritten: list[bytes] = []
        self._pause = 0 if isinstance(folder, Path) else _UPLOAD_SECONDS
        self._next_write = 0.0
        seen: set[Place] = set()
        # A shard that vanishes was merged into a newer one, which the next listing finds.
        while folder and (unseen := {folder / new.name for new in folder.glob("*.parquet")} - seen):
            seen |= unseen
            for shard in sorted(unseen, key=str):
                self._load(shard)

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: object, trace: TracebackType | None
    ) -> None:
        if kind is None:
            self._flush()
            self._merge()
        else:
            with suppress(Exception):  # The first error is the one to report.
                self._flush()

    def fetch(
        self,
        texts: Sequence[str],
        compute: Callable[[list[str]], Floats],
        *,
        batch_size: int,
        on_progress: Callable[[int], None] = lambda count: None,
    ) -> Floats:
        """One vector for each text. `compute` is given each text that is not stored, once."""
        keys = [hashlib.blake2b(t.encode(), digest_size=_KEY_BYTES).digest() for t in texts]
        missing = {k: text for k, text in zip(keys, texts, strict=True) if k not in self._vectors}
        on_progress(len(texts) - len(missing))
        waiting = list(missing)
        for start in range(0, len(waiting), batch_size):
            batch = waiting[start : start + batch_size]
            vectors = np.asarray(compute([missing[key] for key in batch]), self._dtype)
            self._vectors.update(zip(batch, (row.tobytes() for row in vectors), strict=True))
            self._unwritten += batch
            if time.monotonic() >= self._next_write:
                self._flush()
            on_progress(len(batch))
        return np.frombuffer(self._joined(keys), self._dtype).reshape(len(keys), -1)

    def _flush(self) -> None:
        if self._unwritten and self._folder:
            self._written.append((self._write(self._unwritten), self._unwritten))
            self._next_write = time.monotonic() + self._pause
        self._unwritten = []

    def _joined(self, keys: list[bytes]) -> bytes:
        return b"".join([self._vectors[key] for key in keys])

    def _load(self, shard: Place) -> None:
        try:
            with pq.ParquetFile(on_disk(shard)) as file:
                table = file.read()
        except (OSError, pa.ArrowInvalid):
            return  # Merged away, or cut short by a power failure: at worst it is computed again.
        vectors = table["vector"].combine_chunks().flatten().to_numpy().reshape(len(table), -1)
        rows = (row.tobytes() for row in vectors)
        self._vectors.update(zip(table["key"].to_pylist(), rows, strict=True))

    def _write(self, keys: list[bytes]) -> Place:
        values = np.frombuffer(self._joined(keys), self._dtype)
        vectors = pa.FixedSizeListArray.from_arrays(values, len(values) // len(keys))
        table = pa.table({"key": pa.array(keys, pa.binary(_KEY_BYTES)), "vector": vectors})
        assert self._folder
        path = self._folder / f"{uuid.uuid4().hex}.parquet"
        with replacing(path) as partial:
            pq.write_table(table, partial, compression="none", use_dictionary=False)
        return path

    def _merge(self) -> None:
        while len(self._written) > 1:
            shards: list[Place] = []
            keys: list[bytes] = []
            size = 0
            while self._written and size < _MERGED_BYTES:
                shard, batch = self._written.pop()
                shards.append(shard)
                keys += batch
                size += len(batch) * (_KEY_BYTES + len(self._vectors[batch[0]]))
            self._write(keys)
            for shard in shards:
                shard.unlink(missing_ok=True)


Memory = dict[str, VectorCache]
"""Caches without a folder, by the name that their folder would have."""
