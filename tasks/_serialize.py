"""Stage 2: each row as one line of text."""

from dataclasses import replace

import pyarrow as pa

from fairjudge.connectors._models import open_model
from fairjudge.connectors._workspace import TableRef, Workspace
from fairjudge.core._prompts import PAPER_TEMPLATES, Template
from fairjudge.settings import Settings
from fairjudge.tasks._stage import Data, stage

_VERSION = 1


@stage
def serialize(settings: Settings, rows: TableRef) -> Data:
    """`text` goes into prompts. `description` is embedded, and is the same under any template."""
    workspace = Workspace(settings.workspace)
    table = TableRef.of("texts", _VERSION, rows, settings.template)
    if not workspace.has(table):
        columns = workspace.read_note(rows)["columns"]
        shown, spelled_out = _wording(settings, columns), PAPER_TEMPLATES[settings.source]
        stored = workspace.read(rows, ["row_id", "features"])
        texts, descriptions = [], []
        for batch in stored.to_batches(max_chunksize=20_000):
            for features in batch["features"].to_pylist():
                values = [value for _, value in features]
                texts.append(shown.row_text(columns, values))
                descriptions.append(spelled_out.row_text(columns, values))
        content = {"row_id": stored["row_id"], "text": texts, "description": descriptions}
        workspace.write(table, pa.table(content))
    return Data(rows, table)


def template_for(settings: Settings, data: Data) -> Template:
    template = _wording(settings, Workspace(settings.workspace).read_note(data.rows)["columns"])
    return replace(template, frame=open_model(settings).frame) if settings.chat else template


def _wording(settings: Settings, columns: list[str]) -> Template:
    template = PAPER_TEMPLATES[settings.source]
    return template.compact(columns) if settings.template == "compact" else template
