"""`classifier.json`: all that is needed to predict with a run's prompt."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError

from fairjudge.connectors.store.files import read_json_if_whole, write_json
from fairjudge.core.prompts import Prompt, RowFormat, Template
from fairjudge.errors import InputError

CLASSIFIER_FILE = "classifier.json"
FORMAT = 1
OVERRIDES = (
    *("model", "revision", "device", "dtype", "base_url", "server", "concurrency", "max_calls"),
    "scoring",
    *("table", "encoding", "decimal", "workspace"),
)
"""The settings that may be given when a classifier is loaded."""


class Reading(BaseModel):
    """How a user's table was spelled, so that new rows can be spelled the same way."""

    decimal: str | None = None
    words: dict[str, dict[str, str]] = {}
    """For each decoded or protected column, the text that stands for each value."""
    styles: dict[str, dict[str, Any]] = {}
    comma_columns: list[str] | None = None
    """Those that had decimal commas. If None while `decimal` is comma, any may have had."""


class SavedRow(BaseModel):
    """How a row is written."""

    columns: tuple[str, ...]
    names: tuple[str, ...]
    subject: str
    legend: str
    wording: tuple[str, ...] = ()


class ColumnFacts(BaseModel):
    """What a column held in the run, so that new values that are unlike it can be flagged."""

    blanks: list[str]
    """Its words for a missing value, the commonest first."""
    has_only_numbers: bool
    groups: list[str] | None
    """For a protected column that was not cut into ranges, its values."""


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

    @property
    def row_format(self) -> RowFormat:
        # The prompt is stored whole, so the template has only rows to write.
        row = self.row
        template = Template("", "", row.subject, "", "", labels=self.label_words, legend=row.legend)
        return RowFormat(row.columns, row.names, template, wording=row.wording)

    def write(self, folder: Path) -> None:
        write_json(folder / CLASSIFIER_FILE, self.model_dump(mode="json", exclude_unset=True))

    @classmethod
    def read(cls, folder: Path) -> "SavedClassifier":
        path = folder / CLASSIFIER_FILE
        if not path.is_file():
            fix = "Give the folder that a run wrote its files to."
            if (folder / "result.json").is_file():
                fix = "Its method has no single prompt to apply. Use one that has, such as judge."
            raise InputError(f"{folder} has no {CLASSIFIER_FILE}. {fix}")
        content = path.read_bytes()
        try:
            if (found := _Versioned.model_validate_json(content).format) != FORMAT:
                raise InputError(
                    f"{path} has format {found}, and this fairjudge reads format {FORMAT}. "
                    "Upgrade fairjudge."
                )
            saved = cls.model_validate_json(content)
        except ValidationError as error:
            raise InputError(f"{path} is damaged. Repeat the run to write it again.") from error
        if saved.verdict is None and (result := read_json_if_whole(folder / "result.json")):
            return saved.model_copy(update=findings_of(result))
        return saved


def findings_of(result: Mapping[str, Any]) -> dict[str, Any]:
    """The fields of a classifier that repeat `result.json`."""
    limit = result["confirmation"] and result["confirmation"]["verdict"]
    return {
        "verdict": {**result["verdict"], "limit": limit},
        "demonstrations": result["demonstrations"],
    }
