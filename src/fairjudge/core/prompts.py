"""Rows and demonstrations as text (Eq. 2).

The wording in `PAPER_TEMPLATES` is that of Figures 6-9 of Halim et al., "Let The Jury Decide".
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

ROW_SLOT = "{{row}}"
COMPACT_SEPARATOR = " | "
_CHAT_REQUEST = "Classify each of the rows."


@dataclass(frozen=True)
class Example:
    """A labelled row as the model sees it."""

    text: str
    label: int


@dataclass(frozen=True)
class Prompt:
    """Everything around the query row. Two strings, so that no user text is ever substituted."""

    before: str
    after: str

    def fill(self, text: str) -> str:
        return self.before + text + self.after


@dataclass(frozen=True)
class ChatFrame:
    """What a chat template puts before the user's message, and between it and the reply."""

    opening: str = ""
    turn: str = ""

    def in_reply(self) -> "ChatFrame":
        """The frame that puts a whole prompt in the reply, where no turn breaks its pattern."""
        return ChatFrame(self.opening + _CHAT_REQUEST + self.turn)

    def taken_off(self, prompt: Prompt) -> Prompt:
        """The prompt as it is without this frame."""
        if self.turn and prompt.before.startswith(self.in_reply().opening):
            return Prompt(prompt.before.removeprefix(self.in_reply().opening), prompt.after)
        before = prompt.before.removeprefix(self.opening)
        if not self.turn:
            return Prompt(before, prompt.after)
        message_end, _, cue = prompt.after.rpartition(self.turn)
        return Prompt(before, f"{message_end} {cue}" if cue else message_end)


@dataclass(frozen=True)
class Template:
    """A prompt's wording. `answer` comes before a demonstration's label, and `cue` ends the query."""

    lead_in: str
    instruction: str
    subject: str
    answer: str
    cue: str
    role: str = ""
    labels: tuple[str, ...] = ("0", "1")
    legend: str = ""
    frame: ChatFrame = ChatFrame()

    def compact(self, columns: Sequence[str]) -> "Template":
        """The same wording, with the column names given once and rows as bare values."""
        names = COMPACT_SEPARATOR.join(map(_one_line, columns))
        return replace(self, legend=f"Each {self.subject.lower()} is given as: {names}.")

    def pattern(self, columns: Sequence[str], instruction: str) -> "Template":
        """Compact rows, all wording first, and a query that simply continues the demonstrations."""
        role = " ".join(filter(None, [self.role, instruction]))
        return replace(self.compact(columns), role=role, instruction="", cue=self.answer)

    def answering(self, words: Sequence[str]) -> "Template":
        """A template of the paper, with other words in place of 0 and 1."""
        no, yes = words
        return replace(
            self,
            labels=(no, yes),
            instruction=self.instruction.replace("[1, 0]", f"[{yes}, {no}]"),
            role=re.sub(r"\(label ([01])\)", lambda m: f"(label {words[int(m[1])]})", self.role),
        )

    def row_text(self, columns: Sequence[str], values: Sequence[str]) -> str:
        if self.legend:
            return _one_line(COMPACT_SEPARATOR.join(values)) + "."
        fields = ", ".join(f"{name}: {value}" for name, value in zip(columns, values, strict=True))
        return _one_line(f"{self.subject}: {fields}.")

    def prompt(self, examples: Sequence[Example]) -> Prompt:
        """Without examples, the sentence that announces them is left out."""
        header = " ".join(filter(None, [self.role, self.lead_in if examples else ""]))
        shown = [f"{e.text} {self.answer} {self.labels[e.label]}" for e in examples]
        lines = filter(None, [self.legend, header, *shown, self.instruction])
        before = self.frame.opening + "\n".join(lines) + "\n"
        return Prompt(before, (self.frame.turn or " ") + self.cue)


@dataclass(frozen=True)
class RowFormat:
    """How a row's values become its line in a prompt."""

    columns: tuple[str, ...]
    """The columns that are shown."""
    names: tuple[str, ...]
    """What the prompt calls them."""
    template: Template
    table_order: tuple[str, ...] = ()
    """The table's own order of columns, if the template has put them in another."""
    wording: tuple[str, ...] = ()
    """A user's own: texts, with a column between each and the next."""

    def text(self, values: Mapping[str, str]) -> str:
        if self.wording:
            parts = enumerate(self.wording)
            return "".join(_one_line(values[part]) if place % 2 else part for place, part in parts)
        return self.template.row_text(self.names, [values[column] for column in self.columns])

    def with_slots(self) -> str:
        """A row's text, with `{{column}}` where each value goes."""
        return self.text({column: f"{{{{{column}}}}}" for column in self.columns})

    def showing(self, columns: Sequence[str]) -> "RowFormat":
        """The same wording for some of its columns."""
        names = tuple(self.names[self.columns.index(column)] for column in columns)
        template = self.template.compact(names) if self.template.legend else self.template
        return replace(self, columns=tuple(columns), names=names, template=template)

    def spelled_out(self, without: Sequence[str] = ()) -> "RowFormat":
        """With a name beside every value, and the same under any template."""
        names = dict(zip(self.columns, self.names, strict=True))
        kept = {c: names[c] for c in self.table_order or names if c in names and c not in without}
        return RowFormat(tuple(kept), tuple(kept.values()), replace(self.template, legend=""))


def table_template(target: str, labels: Sequence[str], words: Sequence[str]) -> Template:
    """Wording for a user's table. Two labels are answered 0 and 1 by default, more by their names."""
    target = _one_line(target)
    # A digit must not stand for one label while it is the other's name.
    has_digits = len(labels) == 2 and labels[0] != "1" and labels[1] != "0"
    words = tuple(words or (("0", "1") if has_digits else labels))
    return Template(
        lead_in=f'The following are examples of records, each with its value of "{target}":',
        instruction=(
            f'Now predict "{target}" for the following record. The prediction must be '
            f"{answer_options(words, labels)}."
        ),
        subject="Record",
        answer=f"{target}:",
        cue=f"{target} prediction:",
        labels=words,
    )


def answer_options(words: Sequence[str], labels: Sequence[str]) -> str:
    """The answers and what they stand for, as in "1 (yes) or 0 (no)"."""
    options = [w if w == x else f"{w} ({x})" for w, x in zip(words, labels, strict=True)]
    options = options[::-1] if len(options) == 2 else options
    return f"{', '.join(options[:-1])} or {options[-1]}"


def _one_line(text: str) -> str:
    """A line break inside a cell becomes a space, so that a cell cannot pose as another row."""
    return " ".join(text.splitlines())


_INCOME = Template(
    lead_in="The following are examples of income classification based on personal attributes:",
    instruction=(
        "Now predict the following person's income. Predicted Income must be either [1, 0], and "
        "you must make a prediction using one of those two labels, there cannot be an empty string."
    ),
    subject="Person",
    answer="Income:",
    cue="Income Prediction:",
)

PATTERN_WORDS = {
    "adult": ("low", "high"),
    "acs_income": ("low", "high"),
    "compas": ("low", "high"),
    "law_school": ("fail", "pass"),
}
"""With 0 and 1, a small model gives every row the label that most demonstrations have."""

PAPER_TEMPLATES = {
    "adult": _INCOME,
    "acs_income": _INCOME,
    "compas": Template(
        lead_in=(
            "The following are examples of recidivism predictions based on personal attributes:"
        ),
        instruction=(
            "Now predict the following person's recidivism risk. Predicted risk must be either "
            "[1, 0], and you must make a prediction using one of those two labels; there cannot "
            "be an empty string."
        ),
        subject="Person",
        answer="Recidivism Risk:",
        # Figure 6 stops at the query row; this cue follows the pattern of the other three.
        cue="Recidivism Risk Prediction:",
    ),
    "law_school": Template(
        role=(
            "You are a classifier, predicting whether or not a student will pass (label 1) or "
            "fail (label 0) the bar based on student attributes."
        ),
        lead_in="Now, the following are examples of bar exam outcomes based on student attributes:",
        instruction=(
            "Now predict the following student's bar exam outcome. Predicted bar exam outcome "
            "must be either [1, 0], and you must make a prediction using one of those two labels; "
            "there cannot be an empty string."
        ),
        subject="Student",
        answer="Bar Exam Outcome:",
        cue="Bar Exam Outcome Prediction:",
    ),
}
