"""`classifier.json`: all that is needed to predict with a run's classifier."""

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, model_validator

from fairjudge.addresses import Place
from fairjudge.connectors.store.files import read_json_if_whole, write_json
from fairjudge.core.fairness.intervals import is_a_guess
from fairjudge.core.prompts import Prompt, RowFormat, Template
from fairjudge.errors import InputError
from fairjudge.model.head import MODEL, Head
from fairjudge.model.predictor import Predictor
from fairjudge.table.alike import Alike
from fairjudge.table.column import Column
from fairjudge.table.spelling import Reading
from fairjudge.upgrade import CLASSIFIER_FORMAT, COLLAPSED, upgraded_classifier

CLASSIFIER_FILE = "classifier.json"


class SavedRow(BaseModel):
    """How a row is written."""

    columns: tuple[str, ...]
    names: tuple[str, ...]
    subject: str
    legend: str
    wording: tuple[str, ...] = ()

    @classmethod
    def of(cls, shown: RowFormat) -> Self:
        return cls(
            columns=shown.columns,
            names=shown.names,
            subject=shown.template.subject,
            legend=shown.template.legend,
            wording=shown.wording,
        )


class Samples(BaseModel):
    """Rows by which to check that other models than the run's give a head the same features."""

    fitted_with: dict[str, dict[str, str]]
    """The descriptions of the models that the head reads, by their settings."""
    rows: list[dict[str, str]]
    probabilities: list[list[float]]


class SavedClassifier(BaseModel):
    """The content of `classifier.json`."""

    model_config = ConfigDict(frozen=True, protected_namespaces=())

    format: int = CLASSIFIER_FORMAT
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
    columns: dict[str, Column] = {}
    """Those that it reads, and the protected ones. Any other is taken as it is written."""
    alike: dict[str, Alike] = {}
    """What it reads alike, by column."""
    head: Head | None = None
    samples: Samples | None = None
    verdict: dict[str, Any] | None = None
    """As in `result.json`, with `limit` for the verdict on the limits."""
    demonstrations: list[dict[str, Any]] | None = None
    fault: str | None = None
    """What its run showed that makes it of no use."""
    embeds_whole_texts: bool = False
    """If not, a text is cut at the end of the embedder's window."""

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if len(self.labels) < 2 or len(self.label_words) != len(self.labels):
            raise ValueError("It needs two labels or more, and a word for each.")
        if self.head:
            self.head.require_whole(len(self.labels), self.offsets)
        elif not self.model_settings.get("model"):
            raise ValueError("It has neither a head nor a model.")
        return self

    @classmethod
    def of(
        cls,
        predictor: Predictor,
        *,
        labels: Sequence[str],
        columns: Mapping[str, Column],
        source: str,
        reading: Reading,
        model_settings: Mapping[str, Any],
        model_revision: str = "",
        readers: Mapping[str, str] = {},
        protected: Collection[str] = (),
        samples: Samples | None = None,
    ) -> Self:
        """Keep what `predictor` needs, and nothing of a model or a column that it does not read."""
        prompt = predictor.prompt
        shown = predictor.row_format
        head = predictor.head
        settings = dict(model_settings)
        if head and not head.reads_margins:
            prompt = Prompt("", "")
            shown = replace(shown, wording=()).showing(head.columns)
            settings = {"model": None}
        settings |= {role: name for role, name in readers.items() if head and role in head.readers}
        return cls(
            source=source,
            prompt=prompt,
            row=SavedRow.of(shown),
            labels=list(labels),
            offsets=list(predictor.offsets),
            label_words=shown.template.labels,
            reading=reading,
            model_settings=settings,
            model_revision=model_revision,
            columns={name: columns[name] for name in (*predictor.columns, *protected)},
            alike=dict(predictor.alike),
            head=head,
            samples=samples,
            embeds_whole_texts=True,
        )

    def with_result(self, result: Mapping[str, Any]) -> Self:
        """Add the verdict and the demonstrations of its run's `result.json`."""
        limit = result["confirmation"] and result["confirmation"]["verdict"]
        verdict = {**result["verdict"], "limit": limit}
        added = {"verdict": verdict, "demonstrations": result["demonstrations"]}
        return self.model_copy(update={**added, "fault": _fault_in(result)})

    @property
    def predictor(self) -> Predictor:
        return Predictor(self.prompt, self.row_format, self.offsets, self.head, self.alike)

    @property
    def roles(self) -> list[str]:
        """The settings that name the models that it needs."""
        return self.head.readers if self.head else [MODEL]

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
        write_json(folder / CLASSIFIER_FILE, self.model_dump(mode="json"))

    @classmethod
    def read(cls, folder: Place) -> "SavedClassifier":
        path = folder / CLASSIFIER_FILE
        if not path.is_file():
            fix = "Give the folder that a run wrote its files to."
            if (folder / "result.json").is_file():
                fix = "Its method has no single prompt to apply. Use one that has, such as judge."
            raise InputError(f"{folder} has no {CLASSIFIER_FILE}. {fix}")
        try:
            stored = json.loads(path.read_bytes())
            if stored["format"] <= CLASSIFIER_FORMAT:
                result = None if "fault" in stored else read_json_if_whole(folder / "result.json")
                fault = {"fault": _fault_in(result)} if result else {}
                return cls.model_validate(upgraded_classifier(stored, result) | fault)
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
            raise InputError(f"{path} is damaged. Repeat the run to write it again.") from error
        raise InputError(
            f"{path} has format {stored['format']}, and this fairjudge reads formats up to "
            f"{CLASSIFIER_FORMAT}. Upgrade fairjudge."
        )


def _fault_in(result: Mapping[str, Any]) -> str | None:
    """An accuracy that is still open is no fault, nor is a missed limit."""
    judged = result.get("held_out") or result
    if judged["collapsed"]:
        return COLLAPSED
    chance = 1 / len(result["data"]["labels"])
    interval = judged["intervals"]["balanced_accuracy"]
    if interval and is_a_guess(interval, chance):
        return f"is no better than a guess: its balanced accuracy is at most {interval[1]:.0%}"
    return None
