"""A user's own wording: a whole prompt, or how one row is written. Only the slots are replaced."""

import difflib
import re
from collections.abc import Sequence
from dataclasses import dataclass

from fairjudge.core.prompts import ROW_SLOT, Example, Prompt, Template
from fairjudge.errors import InputError

EXAMPLES_SLOT = "{{examples}}"
SLOT = re.compile(r"\{\{\s*([^{}\n]*?)\s*\}\}")


@dataclass(frozen=True)
class OwnTemplate(Template):
    """Of the usual wording, only how a row is written and what the labels are called still count."""

    wording: str = ""

    def prompt(self, examples: Sequence[Example]) -> Prompt:
        """A demonstration is the line of the row's slot, a space and its label."""
        before, _, after = self.wording.partition(ROW_SLOT)
        start, end = before.rpartition("\n")[2], after.partition("\n")[0].rstrip()
        shown = "\n".join(f"{start}{e.text}{end} {self.labels[e.label]}" for e in examples)
        if not examples:
            before = re.sub(rf"(?m)^{re.escape(EXAMPLES_SLOT)}\n", "", before)
        before, after = (part.replace(EXAMPLES_SLOT, shown) for part in (before, after))
        preface = f"{self.role}\n" if self.role else ""
        return Prompt(self.frame.opening + preface + before, after + self.frame.turn)


def checked_prompt(text: str, source: str) -> str:
    """The text with its two slots spelled one way, and without the line break that ends a file."""

    def respelled(slot: re.Match[str]) -> str:
        if slot[1] in ("row", "examples"):
            return f"{{{{{slot[1]}}}}}"
        if near := difflib.get_close_matches(slot[1].lower(), ["row", "examples"], 1, 0.8):
            raise InputError(f"{source} has {slot[0]}. Did you mean {{{{{near[0]}}}}}?")
        return slot[0]

    text = SLOT.sub(respelled, text).rstrip()
    if ROW_SLOT not in text:
        raise InputError(f"{source} has no {ROW_SLOT}. Put it where the row to predict goes.")
    for slot in (ROW_SLOT, EXAMPLES_SLOT):
        if text.count(slot) > 1:
            raise InputError(f"{source} has {slot} {text.count(slot)} times. Keep one.")
    if any(ROW_SLOT in line and EXAMPLES_SLOT in line for line in text.split("\n")):
        raise InputError(
            f"{source} has {EXAMPLES_SLOT} and {ROW_SLOT} on one line, and each demonstration "
            "repeats that line. Give each a line of its own."
        )
    if text.endswith(EXAMPLES_SLOT):
        raise InputError(
            f"{source} ends with {EXAMPLES_SLOT}, so the answer would follow a demonstration's "
            f"label. Put it above {ROW_SLOT}."
        )
    return text
