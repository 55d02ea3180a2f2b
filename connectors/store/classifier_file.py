"""`classifier.json`: all that is needed to predict with a run's prompt."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from fairjudge.connectors.store.files import write_json
from fairjudge.core.prompts import Prompt, RowFormat, Template
from fairjudge.errors import InputError

FILE = "classifier.json"
FORMAT = 1
OVERRIDES = (
    *("model", "revision", "device", "dtype", "base_url", "server", "concurrency", "max_calls"),
    *("table", "decimal", "workspace"),
)
"""The settings that may be given when a classifier is loaded."""


@dataclass(frozen=True)
class SavedClassifier:
    source: str
    """A built-in data set's name, or a file's."""
    prompt: Prompt
    row_format: RowFormat
    labels: list[str]
    offsets: list[float]
    reading: dict[str, Any]
    """The decimal mark, and each column's words and number style."""
    model_settings: dict[str, Any]
    model_revision: str

    def write(self, folder: Path) -> None:
        template = self.row_format.template
        document = {
            "format": FORMAT,
            "source": self.source,
            "prompt": asdict(self.prompt),
            "row": {
                "columns": self.row_format.columns,
                "names": self.row_format.names,
                "subject": template.subject,
                "legend": template.legend,
            },
            "labels": self.labels,
            "offsets": self.offsets,
            "label_words": template.labels,
            "reading": self.reading,
            "model_settings": self.model_settings,
            "model_revision": self.model_revision,
        }
        write_json(folder / FILE, document)

    @classmethod
    def read(cls, folder: Path) -> "SavedClassifier":
        path = folder / FILE
        if not path.is_file():
            fix = "Give the folder that a run wrote its files to."
            if (folder / "result.json").is_file():
                fix = "Its method has no single prompt to apply. Use one that has, such as judge."
            raise InputError(f"{folder} has no {FILE}. {fix}")
        try:
            saved = json.loads(path.read_bytes())
            if saved["format"] != FORMAT:
                raise InputError(
                    f"{path} has format {saved['format']}, and this fairjudge reads format {FORMAT}. "
                    "Upgrade fairjudge."
                )
            row, words = saved["row"], tuple(saved["label_words"])
            # The prompt is stored whole, so the template has only rows to write.
            template = Template("", "", row["subject"], "", "", labels=words, legend=row["legend"])
            return cls(
                saved["source"],
                Prompt(**saved["prompt"]),
                RowFormat(tuple(row["columns"]), tuple(row["names"]), template),
                saved["labels"],
                saved["offsets"],
                saved["reading"],
                saved["model_settings"],
                saved["model_revision"],
            )
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(f"{path} is damaged. Repeat the run to write it again.") from error
