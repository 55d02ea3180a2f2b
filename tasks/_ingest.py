"""Stage 1: raw files to cleaned, sampled and split rows."""

from collections import Counter
from pathlib import Path
from typing import Any

import pyarrow as pa

from fairjudge.connectors._cleaning import clean_dataset, split_rows
from fairjudge.connectors._datasets import DATASETS, locate
from fairjudge.connectors._files import digest, file_sha256
from fairjudge.connectors._published import reading
from fairjudge.connectors._sql import connect
from fairjudge.connectors._workspace import TableRef, Workspace
from fairjudge.errors import InputError
from fairjudge.settings import Settings
from fairjudge.tasks._stage import stage

_VERSION = 1


@stage
def ingest(settings: Settings) -> TableRef:
    name = settings.source
    if name not in DATASETS:
        fault = "is not a built-in data set" + ("" if Path(name).exists() else ", nor a file")
        raise InputError(
            f"{name} {fault}. Name one of {', '.join(DATASETS)}; pass its files with --data."
        )
    workspace = Workspace(settings.workspace)
    files = locate(name, settings.data, workspace.root / "downloads")
    hashes = []
    for file in files:
        with reading(file):
            hashes.append(file_sha256(file))
    caps = {"train": settings.max_train_rows, "test": settings.max_test_rows}
    table = TableRef.of("rows", _VERSION, name, hashes, caps)
    if workspace.has(table):
        return table

    with connect() as connection:
        clean_dataset(connection, name, files)
        rows, dropped = split_rows(connection, test_share=DATASETS[name].test_share, caps=caps)
    if not len(rows):
        reasons = "; ".join(f"{entry['rows']}: {entry['reason']}" for entry in dropped)
        raise InputError(
            f"{files[0]} has no usable rows ({reasons or 'it has no rows at all'}). Check --data."
        )
    note = {"name": name, "digest": digest(hashes), **_summary(rows, dropped)}
    workspace.write_note(table, note)
    workspace.write(table, rows)
    return table


def _summary(rows: pa.Table, dropped: list[dict[str, Any]]) -> dict[str, Any]:
    splits = Counter(rows["split"].to_pylist())
    cells = Counter(zip(rows["group"].to_pylist(), rows["label"].to_pylist(), strict=True))
    return {
        "rows": len(rows),
        "dropped": sum(entry["rows"] for entry in dropped),
        "dropped_by_reason": dropped,
        "splits": {split: splits[split] for split in ("train", "validation", "test")},
        "cells": [{"group": g, "label": y, "rows": n} for (g, y), n in sorted(cells.items())],
        "columns": [column for column, _ in rows["features"][0].as_py()],
    }
