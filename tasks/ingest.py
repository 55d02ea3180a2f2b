"""Stage 1: raw files to cleaned, sampled and split rows."""

import difflib
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pyarrow as pa

from fairjudge.connectors.datasets.built_in import DATASETS, locate
from fairjudge.connectors.datasets.cleaning import clean_dataset, clean_table, split_rows
from fairjudge.connectors.datasets.published import reading
from fairjudge.connectors.store.files import digest, file_sha256
from fairjudge.connectors.store.sql import Connection, connect
from fairjudge.connectors.store.workspace import TableRef, Workspace
from fairjudge.connectors.tables.reader import read_table
from fairjudge.connectors.tables.styles import learn_style
from fairjudge.errors import InputError
from fairjudge.pipeline.labelling import label_table
from fairjudge.settings import Settings
from fairjudge.settings.parsing import flag_of
from fairjudge.tasks.stage import stage

_VERSION = 1
_TEST_SHARE = 0.2
_TABLE_SETTINGS = {
    *("label", "positive", "group", "bins", "decode", "split_column", "table", "decimal", "missing")
}


@stage
def ingest(settings: Settings) -> TableRef:
    workspace = Workspace(settings.workspace)
    return (_built_in if settings.source in DATASETS else _own_table)(settings, workspace)


def _built_in(settings: Settings, workspace: Workspace) -> TableRef:
    name, dataset = settings.source, DATASETS[settings.source]
    for setting in sorted(_TABLE_SETTINGS):
        if getattr(settings, setting) != Settings.model_fields[setting].default:
            raise InputError(
                f"{flag_of(setting)} is for your own table; {name} has the paper's label and groups. "
                "Leave it out, or give the data file itself as the source."
            )
    files = locate(name, settings.data, workspace.downloads)
    hashes = []
    for file in files:
        with reading(file):
            hashes.append(file_sha256(file))
    note = {
        "name": name,
        "digest": digest(hashes),
        "label_column": dataset.label_column,
        "labels": dataset.labels,
        "protected": [dataset.protected],
        "warnings": [],
    }
    return _store(
        settings, workspace, note, dataset.test_share, lambda c: clean_dataset(c, name, files)
    )


def _own_table(settings: Settings, workspace: Workspace) -> TableRef:
    path = Path(settings.source)
    if not path.exists():
        near = difflib.get_close_matches(path.name, DATASETS, n=1)
        hint = (
            f"Did you mean {near[0]}?"
            if near
            else f"Check the path, or name one of {', '.join(DATASETS)}."
        )
        raise InputError(f"{path} does not exist, and is not a built-in data set. {hint}")
    if settings.data:
        raise InputError(
            "--data is for the built-in data sets. Leave it out: the source is the file."
        )
    wanted = [*filter(None, [settings.label, settings.split_column]), *settings.group]
    grid = read_table(path, wanted, table=settings.table, decimal=settings.decimal)
    if not (settings.label and settings.group):
        raise InputError(
            "Name the column to predict with --label, and the protected one with --group. "
            f"{path.name} has: {', '.join(list(grid.columns)[:30])}."
        )
    labelled = label_table(grid, settings)
    styles = {
        name: learn_style(cells.drop_null().unique().to_pylist())
        for name, cells in grid.columns.items()
    }
    note = {
        "name": path.name,
        # Of the table as read, so that saving it in another form does not count as a change.
        "digest": grid.digest(),
        "label_column": labelled.label_column,
        "labels": labelled.label_names,
        "protected": labelled.protected,
        "warnings": labelled.warnings,
        "reading": {
            "decimal": grid.decimal,
            "words": labelled.words,
            "styles": {name: style for name, style in styles.items() if style},
        },
    }
    return _store(
        settings, workspace, note, _TEST_SHARE, lambda c: clean_table(c, labelled.cleaned)
    )


def _store(
    settings: Settings,
    workspace: Workspace,
    note: dict[str, Any],
    test_share: float,
    clean: Callable[[Connection], None],
) -> TableRef:
    caps = {name: getattr(settings, f"max_{name}_rows") for name in ("train", "validation", "test")}
    stable = settings.split == "stable" or (settings.split == "auto" and "reading" in note)
    task = settings.model_dump(include=_TABLE_SETTINGS)
    table = TableRef.of("rows", _VERSION, note, caps, stable, task)
    if workspace.has(table):
        return table
    with connect() as connection:
        clean(connection)
        rows, dropped = split_rows(connection, test_share=test_share, caps=caps, stable=stable)
    if not len(rows):
        reasons = "; ".join(f"{entry['rows']}: {entry['reason']}" for entry in dropped)
        raise InputError(
            f"{note['name']} has no usable rows ({reasons or 'it has no rows at all'}). Check the file."
        )
    workspace.write_note(table, note | _summary(rows, dropped))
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


def summary_of(workspace: Workspace, rows: TableRef) -> dict[str, Any]:
    """What was read, as `inspect` and `result.json` show it."""
    return {k: v for k, v in workspace.read_note(rows).items() if k not in ("reading", "warnings")}
