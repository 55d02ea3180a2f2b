"""Which columns a prompt shows, under what names and with what words around them."""

from dataclasses import replace
from typing import Any

from fairjudge.connectors._models import open_model
from fairjudge.connectors._workspace import TableRef, Workspace
from fairjudge.connectors.tabular._grid import find_column
from fairjudge.core._prompts import PAPER_TEMPLATES, RowFormat, Template, table_template
from fairjudge.errors import InputError
from fairjudge.settings import Settings


def row_format(settings: Settings, note: dict[str, Any]) -> RowFormat:
    """`note` is that of the rows."""
    label, available = note["label_column"], note["columns"]

    def find(name: str, flag: str) -> str:
        return find_column(name, [*available, label], flag, note["name"])

    chosen = list(dict.fromkeys(find(name, "--feature") for name in settings.feature))
    if label in chosen:
        raise InputError(f"--feature {label} would show the model its answer. Leave it out.")
    hidden = {find(name, "--drop") for name in settings.drop}
    hidden.update(note["protected"] if settings.hide_group else [])
    columns = tuple(column for column in chosen or available if column not in hidden)
    if not columns:
        raise InputError("No column is left for the model to see. Check --feature and --drop.")
    renamed = {find(old, "--rename"): new for old, new in settings.rename.items()}

    words, labels = settings.label_words, note["labels"]
    if words and len(words) != len(labels):
        raise InputError(
            f"--label-words has {len(words)} words, but there are {len(labels)} labels. Give one "
            f"for each, in this order: {', '.join(labels)}."
        )
    if settings.source in PAPER_TEMPLATES:
        template = PAPER_TEMPLATES[settings.source].answering(words or ("0", "1"))
    else:
        template = table_template(renamed.get(label, label), labels, words)
    if settings.instruction:
        template = replace(template, instruction=settings.instruction.strip())
    names = tuple(renamed.get(column, column) for column in columns)
    return RowFormat(
        columns, names, template.compact(names) if settings.template == "compact" else template
    )


def template_for(settings: Settings, rows: TableRef) -> Template:
    template = row_format(settings, Workspace(settings.workspace).read_note(rows)).template
    local_chat = settings.chat and not settings.base_url
    return replace(template, frame=open_model(settings).frame) if local_chat else template
