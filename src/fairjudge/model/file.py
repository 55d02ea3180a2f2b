"""`classifier.json`: all that is needed to predict with a run's classifier."""

from collections.abc import Mapping
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from fairjudge.addresses import Place
from fairjudge.connectors.store.files import read_json_if_whole, write_json
from fairjudge.core.prompts import Prompt, RowFormat, Template
from fairjudge.errors import InputError
from fairjudge.model.head import Head
from fairjudge.model.predictor import Predictor
from fairjudge.table.column_type import ColumnType

CLASSIFIER_FILE = "classifier.json"
PROMPT_FORMAT, HEAD_FORMAT = 1, 2
"""A release that knows no heads must refuse a file with one, and not answer from its prompt."""


class Reading(BaseModel):
    """How a user's table was spelled, so that new rows can be spelled the same way."""

    decimal: str | None = None
    words: dict[str, dict[str, str]] = {}
    """For each decoded or protected column, the text that stands for each value."""
    styles: dict[str, dict[str, Any]] = {}
    """What earlier releases stored in place of `SavedClassifier.types`."""
    comma_columns: list[str] | None = None
    """Those that had decimal commas. If None while `decimal` is comma, any may have had."""


class SavedRow(BaseModel):
    """How a row is written."""

    columns: tuple[str, ...]
    names: tuple[str, ...]
    subject: str
    legend: str
    wording: tuple[str, ...] = ()

    @classmethod
    def of(cls, shown: RowFormat) -> Self:
        subject, legend = shown.template.subject, shown.template.legend
        return cls(
            columns=shown.columns,
            names=shown.names,
            subject=subject,
            legend=legend,
            wording=shown.wording,
        )


class ColumnFacts(BaseModel):
    """What a column held in the run, so that new values that are unlike it can be flagged."""

    blanks: list[str]
    """Its words for a missing value, the commonest first."""
    has_only_numbers: bool
    groups: list[str] | None
    """For a protected column that was not cut into ranges, its values."""


class Samples(BaseModel):
    """Rows by which to check that other models than the run's give a head the same features."""

    fitted_with: dict[str, dict[str, str]]
    """The descriptions of the `model` and the `embedder`, of those that the head reads."""
    rows: list[dict[str, str]]
    probabilities: list[list[float]]


class _Versioned(BaseModel):
    format: int


class SavedClassifier(_Versioned):
    """The content of `classifier.json`."""

    model_config = ConfigDict(frozen=True, protected_namespaces=())

    source: str
    """A built-in data set's name, or a file's."""
    prompt: Prompt
    row: SavedRow
    labels: list[str]
    offsets: list[float]
    label_words: tuple[str, ...]
    reading: Reading
    model_settings: dict[str, Any]
    model_revision: str
    # Earlier releases did not write the rest.
    columns: dict[str, ColumnFacts] = {}
    verdict: dict[str, Any] | None = None
    """As in `result.json`, with `limit` for the verdict on the limits."""
    demonstrations: list[dict[str, Any]] | None = None
    types: dict[str, ColumnType] | None = None
    # Only format 2 has these.
    head: Head | None = None
    samples: Samples | None = None

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if (self.head is not None) != (self.format == HEAD_FORMAT):
            raise ValueError("Format 2, and no other, has a head.")
        if self.head:
            self.head.require_whole(len(self.labels), self.offsets)
        return self

    def __setstate__(self, state: dict[Any, Any]) -> None:
        """An estimator that an earlier release pickled lacks the later fields."""
        state["__dict__"] = {"head": None, "samples": None, "types": None} | state["__dict__"]
        super().__setstate__(state)

    @property
    def column_types(self) -> dict[str, ColumnType]:
        if self.types is not None:
            return self.types
        styles, facts = self.reading.styles, self.columns
        return {
            name: ColumnType.of_earlier_release(
                styles.get(name, {}), name in facts and facts[name].has_only_numbers
            )
            for name in self.needed_columns
        }

    @property
    def predictor(self) -> Predictor:
        return Predictor(self.prompt, self.row_format, self.offsets, self.head)

    @property
    def roles(self) -> list[str]:
        """Those of `model` and `embedder` that it needs."""
        needs = {"model": self.predictor.asks_model, "embedder": self.head and self.head.embedded}
        return [role for role, is_needed in needs.items() if is_needed]

    @property
    def needed_columns(self) -> list[str]:
        """Those that a new row must have."""
        return self.predictor.columns

    @property
    def row_format(self) -> RowFormat:
        # The prompt is stored whole, so the template has only rows to write.
        row = self.row
        template = Template("", "", row.subject, "", "", labels=self.label_words, legend=row.legend)
        return RowFormat(row.columns, row.names, template, wording=row.wording)

    def write(self, folder: Place) -> None:
        write_json(folder / CLASSIFIER_FILE, self.model_dump(mode="json", exclude_unset=True))

    @classmethod
    def read(cls, folder: Place) -> "SavedClassifier":
        path = folder / CLASSIFIER_FILE
        if not path.is_file():
            fix = "Give the folder that a run wrote its files to."
            if (folder / "result.json").is_file():
                fix = "Its method has no single prompt to apply. Use one that has, such as judge."
            raise InputError(f"{folder} has no {CLASSIFIER_FILE}. {fix}")
        content = path.read_bytes()
        try:
            if (found := _Versioned.model_validate_json(content).format) > HEAD_FORMAT:
                raise InputError(
                    f"{path} has format {found}, and this fairjudge reads formats up to "
                    f"{HEAD_FORMAT}. Upgrade fairjudge."
                )
            saved = cls.model_validate_json(content)
        except ValidationError as error:
            raise InputError(f"{path} is damaged. Repeat the run to write it again.") from error
        if saved.verdict is None and (result := read_json_if_whole(folder / "result.json")):
            return saved.model_copy(update=copied_from(result))
        return saved


def copied_from(result: Mapping[str, Any]) -> dict[str, Any]:
    """The fields of a classifier that repeat `result.json`."""
    limit = result["confirmation"] and result["confirmation"]["verdict"]
    return {
        "verdict": {**result["verdict"], "limit": limit},
        "demonstrations": result["demonstrations"],
    }
