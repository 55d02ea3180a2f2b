"""Settings for what the model is shown."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, field_validator

from fairjudge.settings.declaring import Role, Section, setting
from fairjudge.settings.field_types import AbsolutePath, Names, Text, Words, pairs


class OwnPromptSettings(Section):
    """The prompt."""

    feature: Names = setting(
        (),
        "show the model only these columns; repeat it for each",
        Role.REPEATED | Role.IN_FIT_HELP,
        value="COL",
    )
    drop: Names = setting(
        (),
        "keep this column from the model; may be repeated",
        Role.REPEATED | Role.IN_SHORT_HELP,
        value="COL",
    )
    hide_group: bool = setting(False, "keep the protected columns from the model", Role.SAFEGUARD)
    label_words: Words = setting(
        (), "what the model answers for each label, negative first, as in no,yes", value="A,B"
    )
    prompt: AbsolutePath | None = setting(
        None,
        "a file with your own wording, in which {{row}} stands for the row to predict and "
        "{{examples}} for the demonstrations",
        Role.IN_RUN_HELP,
        value="FILE",
    )
    row_format: Text | None = setting(
        None,
        'how a row is written, as in "Aged {{age}}, works as {{job}}."',
        Role.OWN_WORDS,
        value="TEXT",
    )

    @field_validator("label_words")
    @classmethod
    def _distinct(cls, words: tuple[str, ...]) -> tuple[str, ...]:
        words = tuple(" ".join(word.split()) for word in words)
        if len({word.lower() for word in words if word}) < len(words):
            raise ValueError("should be different words, as in no,yes")
        return words


class PromptSettings(OwnPromptSettings):
    """The prompt."""

    max_features: int | None = setting(
        None,
        "show only this many columns: those that say most about the label in the training rows",
        Role.IN_RUN_HELP,
        ge=1,
    )
    rename: Annotated[dict[Text, Text], BeforeValidator(pairs)] = setting(
        {},
        "what the prompt calls a column, as in dti=Debt to income",
        Role.REPEATED,
        value="COL=NAME",
    )
    instruction: Text | None = setting(
        None, "the sentence before the row to predict", Role.OWN_WORDS, value="TEXT"
    )
    template: Literal["paper", "compact", "pattern"] = setting(
        "paper",
        "paper has names beside every value; compact has them once; pattern also puts all "
        "wording first, so that the query continues the examples, which suits small models",
        Role.IN_RUN_HELP,
    )
