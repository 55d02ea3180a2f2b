"""What a method is given, and what it gives back."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any, Protocol, Self

import numpy as np

from fairjudge.core.arrays import Bools, Floats, Ints
from fairjudge.core.cost import Cost
from fairjudge.core.fairness.limits import Limits, answer_range
from fairjudge.core.fairness.metrics import GAP_OF
from fairjudge.core.prompts import Example, Prompt, RowFormat, Template
from fairjudge.core.rows import Rows, search_rows
from fairjudge.core.scoring import Step, classify, log_probs_of
from fairjudge.core.streams import Stream
from fairjudge.core.votes import WIDEST_CENTRED_MARGIN, centred_votes, margins_of, vote
from fairjudge.model.head import MODEL, Head
from fairjudge.model.predictor import Models, Predictor
from fairjudge.model.predictor import Predictions as Predictions
from fairjudge.settings import Options
from fairjudge.settings.declaring import Section
from fairjudge.settings.methods import MethodSettings
from fairjudge.table.alike import Alike, as_read
from fairjudge.table.column import Column

if TYPE_CHECKING:
    from fairjudge.engine.concepts import ConceptTokens

USUAL_LIMIT = 0.05


@dataclass(frozen=True)
class Setup:
    """The data, without any model. It holds no test row."""

    settings: Options
    row_format: RowFormat
    train: Rows
    validation: Rows
    stand_ins: Mapping[str, Mapping[str, str]]
    """For each group, its commonest values in the protected columns."""
    privileged: int
    unlabelled: Rows | None = None
    """The rows whose role is to confirm a limit, in random order. Their `labels` mean nothing."""
    paper_jury_size: int | None = None
    """For one of the paper's data sets."""
    usual_proxies: tuple[str, ...] = ()
    """Columns that are known to all but tell the group."""
    spare: Rows | None = None
    """The rows without a label whose role is to teach, in random order."""
    is_cross_validated: bool = False
    """If so, every labelled row is a training row."""
    label_names: Sequence[str] = ()
    definitions: Sequence[tuple[str, ...]] = ()
    """For each label, the user's wordings, if any were given."""
    columns: Mapping[str, Column] = field(default_factory=dict)
    """How each of the table's columns is read, by name."""
    alike: Mapping[str, Alike] = field(default_factory=dict)
    """What is read alike in each column, by a method that does not read the group."""

    @property
    def is_picked(self) -> Bools:
        """Whether each training row only teaches, being no random sample. It counts in no estimate."""
        return self.train.marks["is_picked"]

    @property
    def has_labels_to_judge(self) -> bool:
        """If not, the definitions stand in for the labels."""
        return not (self.definitions and self.is_picked.all())

    @cached_property
    def order(self) -> Ints:
        """The training rows at random, with the requested ones last."""
        return np.argsort(self.train.marks["turn"])

    @property
    def folds(self) -> Ints:
        """Each training row's fold."""
        return self.train.marks["fold"]

    @property
    def template(self) -> Template:
        return self.row_format.template

    @property
    def shape(self) -> tuple[int, int]:
        """How many groups and labels there are."""
        return len(self.train.group_names), len(self.template.labels)

    @property
    def protected(self) -> list[str]:
        return list(next(iter(self.stand_ins.values())))

    @property
    def gap(self) -> str:
        return GAP_OF[self.settings.fairness]

    @property
    def cell_counts(self) -> Ints:
        """(groups, labels): how many training rows each cell has."""
        counts = np.zeros(self.shape, np.int64)
        np.add.at(counts, (self.train.groups, self.train.labels), 1)
        return counts

    @property
    def cell_shares(self) -> Floats:
        """Without labels to judge, each label is taken to be as common as the others."""
        if self.has_labels_to_judge or not self.spare:
            return self.cell_counts / len(self.train)
        group_count, label_count = self.shape
        shares = np.bincount(self.spare.groups, minlength=group_count) / len(self.spare)
        return np.outer(shares, np.full(label_count, 1 / label_count))

    @property
    def limits(self) -> Limits:
        settings = self.settings
        max_gap = settings.max_gap or USUAL_LIMIT
        rates = answer_range(self.cell_shares.sum(axis=0), settings.answer_rate)
        return Limits(self.gap, max_gap, settings.confidence, settings.min_ratio, rates)

    @property
    def search_rows(self) -> Ints:
        return search_rows(self.train.cells)

    def as_read(self) -> Self:
        """Give the rows the `features` that such a method reads. Their `texts` stay as written."""

        def read(rows: Rows) -> Rows:
            return replace(rows, features=cache(lambda: as_read(self.alike, rows.features())))

        return replace(
            self,
            train=read(self.train),
            validation=read(self.validation),
            unlabelled=self.unlabelled and read(self.unlabelled),
            spare=self.spare and read(self.spare),
            alike={},
        )

    def rng(self, stream: Stream, *more: int) -> np.random.Generator:
        return np.random.default_rng([self.settings.seed, stream, *more])

    def prompt(self, rows: Iterable[Any]) -> Prompt:
        return self.template.prompt(self.train.examples(rows))

    def descriptions(self, rows: Rows, *, blind: bool = False) -> list[str]:
        """The text to embed for each row; with `blind`, without the protected columns."""
        shown = self.row_format.spelled_out(self.protected if blind else ())
        return [shown.text(values) for values in rows.features()]


class Services(Models, Protocol):
    """The models and the store."""

    @property
    def has_model(self) -> bool: ...

    @property
    def layer_count(self) -> int:
        """The layers whose hidden states the model gives. A server or a function gives none."""

    def concept_tokens(self, count: int) -> "ConceptTokens":
        """New tokens to train, in front of the model that `Method.weights_setting` names."""

    def remember(self, names: Sequence[str], compute: Callable[[], Any]) -> Any:
        """JSON that depends only on the data, that model and the settings of these names."""

    def user_method(self, name: str) -> Callable[..., Any]: ...

    def add_cost(self, cost: Cost) -> None:
        """Count model work that did not go through `score`."""

    def report(self, done: float, total: float) -> None: ...


@dataclass(frozen=True, kw_only=True)
class Problem(Setup):
    """A `Setup` with the models, and with the jury and candidates if the method uses them."""

    services: Services
    jury: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    candidates: Ints = field(default_factory=lambda: np.zeros(0, np.int64))

    def classify(
        self, prompt: Prompt, texts: Sequence[str], offsets: Sequence[float] = ()
    ) -> Predictions:
        return classify(self.services.score, prompt, texts, offsets)

    def trial_votes(self, prompt: Prompt, rows: Rows) -> Ints:
        """The votes by which a search judges a prompt: with `--calibrate`, centred on these rows."""
        log_probs = log_probs_of(self.services.score, prompt, rows.texts)
        if self.settings.calibrate:
            return centred_votes(margins_of(log_probs, WIDEST_CENTRED_MARGIN), rows.labels)
        return vote(log_probs)


@dataclass(frozen=True)
class Selection:
    """Rows are positions among the training rows."""

    rows: list[int] = field(default_factory=list)
    """The demonstrations, in prompt order."""
    steps: list[Step] = field(default_factory=list)
    flipped_to: list[int | None] = field(default_factory=list)
    """For each demonstration, the group that it is shown as, if not its own."""
    flipped_texts: list[str] = field(default_factory=list)
    """With `flipped_to`: each demonstration as it is shown."""
    preface: str = ""
    offsets: list[float] = field(default_factory=list)
    """Added to the labels' log-probabilities before the likeliest is taken."""
    pool: list[int] = field(default_factory=list)
    """The rows that `answer` draws on, for a method without a single prompt."""
    jurors: list[int] = field(default_factory=list)
    """For a method that seats its own."""
    candidates: list[int] = field(default_factory=list)
    """For a method that draws its own. `steps` then refer to these."""
    columns: list[str] = field(default_factory=list)
    """For a method that shows only some of the job's columns."""
    details: dict[str, Any] = field(default_factory=dict)
    """JSON for `result.json`."""
    other_prompts: int = 0
    """Sequences put through a model other than by `score`."""
    head: Head | None = None
    """For a method that fits one. It then gives the answers."""
    parts: "dict[str, Selection]" = field(default_factory=dict)
    """Simpler classifiers from the same work, to be measured beside it."""
    most_confirming: int | None = None
    """The most rows without a label that it can afford to answer."""
    reads_alike: bool = False
    """Whether it was fitted to the rows of `Setup.as_read`."""

    @property
    def asks_model(self) -> bool:
        return self.head is None or self.head.reads_margins

    @property
    def slow_readers(self) -> set[str]:
        """Those of the language model and the entailment model that it asks about each row."""
        return self.head.slow_readers if self.head else {MODEL}

    def row_format(self, usual: RowFormat) -> RowFormat:
        return usual.showing(self.columns) if self.columns else usual

    def texts(self, setup: Setup, rows: Rows) -> list[str]:
        """The rows in the format of its prompt."""
        if not self.columns:
            return rows.texts
        return rows.written_as(self.row_format(setup.row_format)).texts

    def shown(self, setup: Setup) -> list[tuple[Example, int]]:
        """Each demonstration as the model sees it, and its group."""
        if self.reads_alike:
            setup = setup.as_read()
        rows = setup.train.at(np.array(self.rows, np.int64))
        texts = self.flipped_texts or self.texts(setup, rows)
        others = self.flipped_to or [None] * len(rows)
        return [
            (Example(text, int(label)), int(own) if other is None else other)
            for text, label, own, other in zip(texts, rows.labels, rows.groups, others, strict=True)
        ]

    def prompt(self, setup: Setup) -> Prompt:
        template = self.row_format(setup.row_format).template
        role = " ".join(filter(None, [self.preface, template.role]))
        return replace(template, role=role).prompt([e for e, _ in self.shown(setup)])

    def predictor(self, setup: Setup) -> Predictor:
        shown = self.row_format(setup.row_format)
        predictor = Predictor(self.prompt(setup), shown, self.offsets, self.head)
        read = predictor.columns if self.reads_alike else []
        return replace(
            predictor, alike={name: setup.alike[name] for name in read if name in setup.alike}
        )


@dataclass(frozen=True)
class Work:
    """What choosing is expected to cost."""

    prompts: int = 0
    at_most: int | None = None
    other_rows: float = 0
    """Tokens beyond each prompt's query, counted in rows' worth."""
    together: int = 1
    """How many queries are scored at once under one prompt, and so can share their beginnings."""
    in_evaluation: int = 0
    """Further prompts, for its folds and its confirmation. `at_most` includes them."""
    jurors: int = 0
    candidates: int = 0
    """With the jurors, the training rows that its search takes."""
    warnings: Sequence[str] = ()


def ask_each(
    problem: Problem, shown: Sequence[Iterable[int]], rows: Rows, offsets: Sequence[float]
) -> Predictions:
    """Answer each row under demonstrations of its own."""
    prompts = [problem.prompt(s).fill(text) for s, text in zip(shown, rows.texts, strict=True)]
    return problem.classify(Prompt("", ""), prompts, offsets)


ToEmbed = tuple[Ints, list[str]]
"""Texts, each with the id of its row."""


@dataclass(frozen=True)
class Method:
    """A way of making a classifier: its steps, in their order, and what it needs of the rows."""

    select: Callable[[Problem], Selection]
    plan: Callable[[Setup], Work] = lambda setup: Work()
    """Counts its prompts, and refuses a job that the method cannot do."""
    embed: Callable[[Setup], ToEmbed] | None = None
    """The texts whose embeddings it will need."""
    jury: Callable[[Setup, Floats], Ints] | None = None
    """From those embeddings, the training rows that judge demonstrations."""
    prune: Callable[[Setup, Floats, Ints], Ints] | None = None
    """From the embeddings and the jury, the training rows that may be demonstrations."""
    answer: Callable[[Problem, Selection, Rows], Predictions] | None = None
    """For a method whose answers no `Predictor` gives."""
    fixed_by: str | None = None
    """A setting that gives such a method a single prompt after all."""
    select_in_folds: Callable[[Problem, Sequence[Ints]], list[Selection]] | None = None
    """For the blend: `select` for each of several parts of the training rows."""
    limits_of: Callable[[Setup], Limits] = lambda setup: setup.limits
    """The limits that it keeps to."""
    shots: bool = True
    """Whether its prompts have demonstrations."""
    uses_model: bool = True
    fits_threshold: bool = False
    """If so, `--calibrate` has nothing to add."""
    uses_validation_rows: bool = False
    """If so, those rows cannot confirm a limit."""
    learns_from_all_rows: bool = False
    """If so, no training row can confirm a limit."""
    keeps_to_limit: bool = False
    """If so, it is checked against a limit on the gap even when none is given."""
    reads_alike: bool = False
    """Set by `reading_alike`."""
    takes_omega: bool = False
    """If so, it searches as in the paper, and `--tune` can choose its ω and its jury's size."""
    own_settings: type[Section] = Section
    weights_setting: str | None = None
    """For a method that trains on a local model: the setting that may name another than --model."""

    @property
    def is_blend(self) -> bool:
        """A blend is cross-validated, learns from `Setup.spare`, and can do without a model."""
        return self.select_in_folds is not None

    @property
    def needs_model(self) -> bool:
        return self.uses_model and not self.is_blend

    def is_calibrated(self, settings: MethodSettings) -> bool:
        return settings.calibrate and not self.fits_threshold

    def has_predictor(self, settings: MethodSettings) -> bool:
        """Whether what it fits can be saved, and applied to new rows."""
        return self.answer is None or bool(self.fixed_by and getattr(settings, self.fixed_by))

    def answers(self, problem: Problem, selection: Selection, rows: Rows) -> Predictions:
        if self.answer and not self.has_predictor(problem.settings):
            return self.answer(problem, selection, rows)
        texts = selection.texts(problem, rows)
        return selection.predictor(problem).answers(problem.services, texts, rows.features)


def reading_alike(method: Method) -> Method:
    """Make a method that fits a head read alike all values that state the group, in new rows too."""
    select, select_in_folds, embed = method.select, method.select_in_folds, method.embed

    def marked(selection: Selection) -> Selection:
        parts = {name: marked(part) for name, part in selection.parts.items()}
        return replace(selection, parts=parts, reads_alike=True)

    method = replace(method, reads_alike=True, select=lambda given: marked(select(given.as_read())))
    if embed:
        method = replace(method, embed=lambda setup: embed(setup.as_read()))
    if select_in_folds:
        method = replace(
            method,
            select_in_folds=lambda given, parts: [
                marked(selection) for selection in select_in_folds(given.as_read(), parts)
            ],
        )
    return method
