"""The shapes of the JSON documents that users get, and that reports are written from.

They are released: keys may be added, but none removed or changed. None stands for undefined.
"""

from typing import Any, NotRequired

from typing_extensions import TypedDict

Record = dict[str, Any]
"""One row of a table, or settings by name. `docs/outputs.md` lists the keys."""


class Finding(TypedDict):
    """One thing that the figures show. Decisions rest on these, and sentences are made from them."""

    kind: str
    severity: str
    """`good`, `doubt` or `bad`."""
    figures: Record


class Verdict(TypedDict):
    """What the held-out rows say of a classifier."""

    level: str
    findings: NotRequired[list[Finding]]
    headline: str
    reasons: list[str]


class Figures(TypedDict):
    """A classifier on rows that did not choose it."""

    rows: int
    accuracy: float | None
    balanced_accuracy: float | None
    gap: float | None
    collapsed: bool


class RatioCheck(TypedDict):
    """The lowest group's positive rate over the highest's, against `--min-ratio`."""

    verdict: str
    min_ratio: float
    value: float | None
    low: float
    high: float


class Confirmation(Figures):
    """With the verdict on all the limits, and the gap's bounds."""

    verdict: str
    findings: NotRequired[list[Finding]]
    """Earlier releases stored only the `reason`, which is now worded from these."""
    reason: NotRequired[str]
    copies: NotRequired[float]
    """How many of the rows count as one."""
    max_gap: float
    confidence: float
    low: float
    high: float
    ratio: RatioCheck | None
    answer_rates: list[float]
    """For each label, the share of the rows that get it as their answer."""
    answer_range: list[list[float]] | None
    rows_by_source: dict[str, int]
    more_rows_needed: int | None
    """For an undecided verdict, if some practical number would decide it."""
    more_labels_needed: NotRequired[int | None]
    """Under cross-validation: how many of them must have a label."""


class Confirmable(TypedDict):
    """What a table can confirm, before any model is asked."""

    rows: int
    smallest_gap: float


class Flips(TypedDict):
    """How many answers change when only what tells the group does."""

    rows: int
    changed: int
    rate: float
    interval: list[float]
    directions: NotRequired[list[Record]]
    """The same `from` each group `to` each other. Of the changed answers, `gained` became label 1."""
    columns: NotRequired[list[str]]
    """Those in which something was swapped."""
    unchanged: NotRequired[int]
    """Further drawn rows, in which nothing told the group."""


class ReadAlike(TypedDict):
    """Values of a column, or words in it, that differ only in the group that they state."""

    column: str
    values: list[str]
    read_as: str


class Proxy(TypedDict):
    """A shown column that tells a protected one."""

    column: str
    protected: str
    balanced_accuracy: float


class ColumnReading(TypedDict):
    """How one column was read."""

    column: str
    kind: str
    """`number`, `date`, `category`, `text` or `identifier`."""
    format: str
    """In words, as in "like $40,100". It may quote a value, and may be empty."""
    left_out: str | None
    """Why the classifier may not read it, as in "protected" or "an identifier"."""


class DataSummary(TypedDict):
    """What was read."""

    name: str
    digest: str
    label_column: str
    labels: list[str]
    protected: list[str]
    rows: int
    dropped: int
    dropped_by_reason: list[Record]
    splits: dict[str, int]
    cells: list[Record]
    columns: list[str]
    read_as: NotRequired[list[ColumnReading]]
    unlike_labelled: NotRequired[list[str]]
    """The columns in which the rows without a label clearly differ from the labelled ones."""
    notices: NotRequired[list[str]]
    """About the form of the file, such as its encoding or a closing note that was skipped."""
    warnings: list[str]
    """Those about its values, which they may quote. An `Inspection` has all others here too."""


class Estimate(TypedDict):
    """What a job will cost, counting any work that is already stored."""

    jurors: int
    candidates: int
    rows_to_embed: int
    prompts: int
    prompts_at_most: int
    search_prompts: int
    evaluation_prompts: int
    tokens: int
    plain_loop_tokens: int
    tokenizer_used: bool


class Inspection(DataSummary):
    """What `inspect` returns."""

    shown_columns: list[str]
    label_words: list[str]
    proxies: list[Proxy]
    read_alike: list[ReadAlike]
    example: str
    prompt: str
    confirmable: Confirmable
    estimate: Estimate


class GapDetails(TypedDict):
    """Which groups a gap's interval rests on."""

    clearest: Record | None
    """If any two clearly differ: the `higher` and the `lower` of the surest pair, and their `gap`."""
    small_groups: list[str]


class MethodFigures(TypedDict):
    """One method on held-out rows."""

    metrics: dict[str, float | None]
    intervals: dict[str, list[float] | None]
    groups: list[Record]
    collapsed: bool
    gaps: NotRequired[dict[str, GapDetails]]
    confusion: NotRequired[list[list[int]]]
    """For each label, how many of its rows got each answer, and last how many got none."""


class HeldOut(MethodFigures):
    """The chosen method on all rows that chose nothing, of which the test rows are some."""

    majority: MethodFigures


class Difference(TypedDict):
    """The chosen method less another, on the test rows that chose neither."""

    rows: int
    changed: int
    """How many of them get different answers."""
    changed_share: float
    metrics: dict[str, float]
    intervals: dict[str, list[float]]


class RunCost(TypedDict):
    prompts_scored: int
    tokens_computed: int
    seconds: float
    search_prompts: int
    stages: dict[str, dict[str, int]]


class Segment(MethodFigures):
    """An audit's figures for one value of `--by`."""

    segment: str
    rows: int
    confirmation: Confirmation | None


class Recorded(MethodFigures):
    """What the `result.json` of a run and of an audit share."""

    format: int
    version: str
    finished: str
    settings: Record
    mlflow_run_id: str
    out: str
    verdict: Verdict
    confirmation: Confirmation | None


class Audit(Recorded):
    """An audit's `result.json`."""

    limit_broken: bool
    uncovered: NotRequired[list[Finding]]
    """Findings that rows of no known group, or without a label, clearly differ from the rest."""
    data: Record
    comparisons: dict[str, MethodFigures]
    segments: list[Segment]
    impact_ratios: list[Record]
    cutoff: Record | None
    """For scores: its `value`, and as `others` the lowest impact ratios at other cut-offs."""
    classifier: Record | None
    """If one was asked: the `columns` that it reads, and its `model`."""
    flips: Flips | None
    warnings: list[str]


class Result(Recorded):
    """`result.json`."""

    data: DataSummary
    order_digest: NotRequired[str]
    """Unlike the data's own digest, it changes with the rows' order, which their ids depend on."""
    checksums: NotRequired[list[Record]]
    """The `sha256` of each `file`: the classifier, and each source that is a single file."""
    held_out: NotRequired[HeldOut | None]
    """Under a limit and a fixed split. The verdict and the report then go by these figures."""
    person: NotRequired[str | None]
    """The column that says whom a row is about, whether it was named or guessed."""
    shown_columns: list[str]
    proxies: list[Proxy]
    read_alike: NotRequired[list[ReadAlike]]
    model: dict[str, str]
    model_settings: Record
    embedder: dict[str, str] | None
    entailment_model: dict[str, str] | None
    tuning: list[Record]
    jury: list[int]
    candidates: list[int]
    steps: list[Record]
    demonstrations: list[Record]
    cross_validation: Record | None
    """If no fixed split was made: the `folds`, and the labels that are `judged` and `picked`."""
    label_next: int
    """The rows in `label-next.csv`."""
    has_prompt: bool
    has_classifier: bool
    """Whether the run wrote `classifier.json`."""
    offsets: list[float]
    threshold: float | None
    details: Record
    flips: Flips | None
    comparisons: dict[str, MethodFigures]
    differences: dict[str, Difference]
    registry: Record | None
    cost: RunCost
    warnings: list[str]
