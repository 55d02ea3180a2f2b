"""What stages hand to each other, and the notes that they store beside their tables.

Stages pass references to tables, never the tables, so that any of them can run on another host.
"""

from dataclasses import dataclass
from typing import cast

from pydantic import BaseModel, ConfigDict

from fairjudge.connectors.store.workspace import TableRef
from fairjudge.core.cost import Cost
from fairjudge.core.prompts import Prompt
from fairjudge.documents import Confirmation, DataSummary, Figures, Flips, Record
from fairjudge.judge.search.tuning import Trial
from fairjudge.model.file import Reading, Samples
from fairjudge.model.problem import Selection
from fairjudge.verdicts.evaluation import Evaluation

NO_LABEL = "no_label"
"""The sibling of the rows' table that holds those without a label, if there are any."""
MARKS = "marks"
"""Its sibling with the `Rows.marks` of every row of the source, if there are any."""
HELD_OUT = "held_out"
"""The sibling of the metrics' table with the answers that a verdict on the limits rests on."""


@dataclass(frozen=True)
class Data:
    """The serialized rows of a run."""

    rows: TableRef
    texts: TableRef
    unlabelled: TableRef | None = None
    copies: float = 1.0
    """How many labelled rows count as one, because the table repeats its cases."""
    unlabelled_copies: float = 1.0
    # The rest is for cross-validation. `Setup` explains the last two.
    groups: tuple[str, ...] = ()
    """With those that have no labelled row."""
    suggested: tuple[int, ...] = ()
    picked: tuple[int, ...] = ()


@dataclass(frozen=True)
class SearchTables:
    """What a method with a jury searches among."""

    embeddings: TableRef
    jury: TableRef
    candidates: TableRef


@dataclass(frozen=True)
class Chosen:
    """One method's stored selection."""

    demonstrations: TableRef
    """Its siblings are `steps`, `jury` and, if it draws its own, `candidates`."""
    cost: Cost


@dataclass(frozen=True)
class Tuned:
    """What `--tune` tried and chose."""

    best: Trial
    trials: list[Trial]
    cost: Cost
    prompts_asked: int


@dataclass(frozen=True)
class Measured:
    """The stored evaluation of all a run's methods."""

    metrics: TableRef
    """Its siblings are `predictions` and `comparisons`."""
    cost: Cost


@dataclass(frozen=True)
class CellOfStudy:
    """What a run is, within its study."""

    study: str
    study_run_id: str
    title: str


@dataclass(frozen=True)
class Contest:
    """The challenger, and then the champion if there is one, on the same held-out rows."""

    figures: list[Confirmation | Figures]
    changed: int | None
    """How many of those rows they answer differently."""
    is_within_noise: bool = False
    """Whether the difference between their balanced accuracies is."""


class Note(BaseModel):
    """Users' workspaces hold these, so a new field needs a default."""

    model_config = ConfigDict(frozen=True, protected_namespaces=())


class SourceFacts(Note):
    """What is known of a source before it is split. All but the warnings go into the rows' name."""

    name: str
    digest: str
    label_column: str
    labels: list[str]
    protected: list[str]
    warnings: list[str]
    reading: Reading | None = None
    person: str | None = None
    """The column that says whom a row is about, whether it was named or guessed."""
    erased: list[str] = []
    """The dropped columns, whose values are not stored."""

    @property
    def is_own_table(self) -> bool:
        return self.reading is not None


class RowsNote(SourceFacts):
    """The source's facts, with the counts after cleaning and splitting."""

    rows: int
    dropped: int
    dropped_by_reason: list[Record]
    splits: dict[str, int]
    cells: list[Record]
    columns: list[str]
    digest_in_any_order: str | None = None

    @property
    def readable_columns(self) -> list[str]:
        return [name for name in self.columns if name not in self.erased]

    def summary(self) -> DataSummary:
        shown = {"digest": self.digest_in_any_order or self.digest}
        return cast(DataSummary, self.model_dump(include={*DataSummary.__annotations__}) | shown)


class AuditedNote(Note):
    """What an audit read."""

    name: str
    digest: str
    prediction_column: str | None
    label_column: str | None
    labels: list[str]
    protected: list[str]
    rows: int
    labelled_rows: int
    dropped: int
    dropped_by_reason: list[Record]
    warnings: list[str]
    person: str | None = None
    cutoff: Record | None = None
    segments: list[str] = []
    """In order."""
    newest: str | None = None
    """The last of them, if they are periods."""
    shifted_columns: list[str] = []
    """Those in which it differs from the others."""
    classifier: Record | None = None
    flips: Flips | None = None


class MarksNote(Note):
    newest_period: str


class ColumnsNote(Note):
    columns: tuple[str, ...]


class TextsNote(Note):
    warnings: list[str]
    stand_ins: dict[str, dict[str, str]]
    """For each group, its commonest values in the protected columns."""


class UnlabelledNote(Note):
    warnings: list[str]
    copies: float = 1.0
    """How many rows a typical case fills."""


class EmbeddingsNote(Note):
    name: str
    revision: str
    dtype: str | None = None
    """None for float32."""
    warnings: list[str] = []


class SelectionNote(Note):
    selection: Selection
    prompt: Prompt
    prompts_asked: int
    embedder: dict[str, str] | None
    warnings: list[str]


class MetricsNote(Note):
    """What the held-out rows showed."""

    methods: dict[str, Evaluation]
    """The chosen one first, and `majority` last."""
    held_out: dict[str, Evaluation] = {}
    """The chosen one and `majority` on all rows that chose nothing, if the test rows are not all."""
    confirmation: Confirmation | None
    flips: Flips | None
    model: dict[str, str]
    model_settings: Record
    warnings: list[str]
    samples: Samples | None = None
