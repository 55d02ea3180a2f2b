"""What a prompt calls its columns, and the words around them."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from fairjudge.core.own_wording import EXAMPLES_SLOT, SLOT, OwnTemplate
from fairjudge.core.prompts import (
    PAPER_TEMPLATES,
    PATTERN_WORDS,
    ROW_SLOT,
    RowFormat,
    answer_options,
    table_template,
)
from fairjudge.errors import InputError
from fairjudge.settings import Settings
from fairjudge.table.choosing_columns import column_named, row_wording
from fairjudge.table.labelling import OBVIOUS_POSITIVES
from fairjudge.table.spelling import category_key
from fairjudge.table.table import Header


def worded(
    settings: Settings, header: Header, columns: tuple[str, ...], own_prompt: str | None
) -> RowFormat:
    shown = _in_our_words(settings, header, columns)
    template, wording = shown.template, row_wording(settings, header)
    if wording:
        template = replace(template, legend="")
    if own_prompt:
        if settings.instruction:
            raise InputError("--prompt is the whole wording. Put --instruction's text into it.")
        template = OwnTemplate(
            **vars(replace(template, role="", labels=settings.label_words or tuple(header.labels))),
            wording=own_prompt,
        )
    return replace(shown, template=template, wording=wording)


def _in_our_words(settings: Settings, header: Header, columns: tuple[str, ...]) -> RowFormat:
    label = header.label_column
    renamed = {column_named(old, "--rename", header): new for old, new in settings.rename.items()}
    names = tuple(renamed.get(column, column) for column in columns)

    words, labels = settings.label_words, header.labels
    if words and len(words) != len(labels):
        raise InputError(
            f"--label-words has {len(words)} words, but there are {len(labels)} labels. Give one "
            f"for each, in this order: {', '.join(labels)}."
        )
    _refuse_misleading(words, labels)
    if settings.source in PAPER_TEMPLATES:
        usual_words = (
            PATTERN_WORDS[settings.source] if settings.template == "pattern" else ("0", "1")
        )
        template = PAPER_TEMPLATES[settings.source].answering(words or usual_words)
    else:
        template = table_template(renamed.get(label, label), labels, words)
    if settings.instruction:
        template = replace(template, instruction=settings.instruction.strip())

    if settings.template == "paper":
        return RowFormat(columns, names, template)
    if settings.template == "compact":
        return RowFormat(columns, names, template.compact(names))
    # The other templates' instruction points at the row below it, and that is no longer the query.
    usual = f"{template.answer.removesuffix(':')} is {answer_options(template.labels, labels)}."
    template = template.pattern(names, template.instruction if settings.instruction else usual)
    return RowFormat(columns, names, template, table_order=tuple(header.column_names))


def _refuse_misleading(words: Sequence[str], labels: Sequence[str]) -> None:
    """A word must not stand for the label that it is the opposite of."""
    said, meant = tuple(map(category_key, words)), tuple(map(category_key, labels))
    is_swapped = any(word in meant and meant.index(word) != at for at, word in enumerate(said))
    if is_swapped or (said[::-1] in OBVIOUS_POSITIVES and meant in OBVIOUS_POSITIVES):
        raise InputError(
            f"--label-words {','.join(words)} would give one label the other's word. Give the "
            f"words in this order: {', '.join(labels)}."
        )


def prompt_warnings(path: Path, text: str) -> list[str]:
    found = []
    if EXAMPLES_SLOT not in text:
        found.append(f"{path.name} has no {EXAMPLES_SLOT}, so it is evaluated as it stands.")
    elif cue := text.partition(ROW_SLOT)[2].partition("\n")[2].replace(EXAMPLES_SLOT, "").strip():
        found.append(
            f'In {path.name}, "{cue.splitlines()[-1]}" follows only the row to predict, and no '
            f"demonstration. If it is the cue for the answer, put it on the line of {ROW_SLOT}."
        )
    slots = [slot[0] for slot in SLOT.finditer(text)]
    if others := [slot for slot in slots if slot not in (ROW_SLOT, EXAMPLES_SLOT)]:
        found.append(f"{others[0]} in {path.name} stays text. Columns go in --row-format.")
    return found
