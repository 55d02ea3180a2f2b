"""Heads before any limit, each fitted to the labels from another choice of readers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from fairjudge.core.arrays import Floats, Ints
from fairjudge.model.blend.budget import best_offsets, readable_columns, spare_rows
from fairjudge.model.blend.gaps import UNLABELLED
from fairjudge.model.blend.learning import Learned, learn
from fairjudge.model.blend.losses import gain_in_loss
from fairjudge.model.blend.prompting import margin_block, prompt_format, with_model
from fairjudge.model.blend.student import imitate
from fairjudge.model.blend.table import encode_table
from fairjudge.model.blend.weighing import Block, Fitted, trusted_block
from fairjudge.model.head import EMBEDDER, ENTAILMENT, MODEL, Head
from fairjudge.model.predictor import joined_texts, margins_and_states, odds_of_labels
from fairjudge.model.problem import Problem, Selection

# A model's states say most about the label shortly before its last layer.
_DEPTH = 5 / 6
# An entailment model is far surer than it is right. This share of its log-odds is believed at first.
_ENTAILMENT_TRUST = 0.3

Definitions = Sequence[tuple[str, ...]]
"""For each label, the wordings that are read."""


@dataclass(frozen=True)
class Prompted:
    """What the language model made of some rows, under some demonstrations."""

    demonstrations: Ints
    margins: Floats
    states: Floats


@dataclass(frozen=True)
class Draft:
    """`rows` are those that `learned` has scored."""

    learned: Learned
    rows: Ints
    head: Head
    demonstrations: Ints | None = None


class Drafter:
    """Rows are numbered through the labelled ones, and on through the spare ones without a label.

    In each method, `known` are the rows whose labels it may see, and `table` are quick blocks.
    """

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self._label_count = problem.shape[1]
        train, spare = problem.train, spare_rows(problem)
        self.values = [*train.features(), *spare.features()]
        self.groups = np.concatenate([train.groups, spare.groups])
        self.labels = np.concatenate([train.labels, np.full(len(spare), UNLABELLED)])
        self.spare = len(train) + np.arange(len(spare))
        columns = [problem.columns[name] for name in readable_columns(problem)]
        self.table = encode_table(self.values, columns, problem.services.embed)
        self.shown = list(prompt_format(problem).columns)
        self._texts = [column.name for column in columns if column.kind == "text"]
        layers = problem.services.layer_count
        self.depths = [max(round(_DEPTH * layers), 1)] if layers else []

    def prompted(self, demonstrations: Ints, rows: Ints) -> Prompted:
        """Put `rows` to the language model."""
        problem = self._problem
        predictor = Selection(rows=demonstrations.tolist(), columns=self.shown).predictor(problem)
        texts = [predictor.row_format.text(self.values[row]) for row in rows]
        margins, states = margins_and_states(
            problem.services, predictor.prompt, texts, self._label_count, self.depths
        )
        return Prompted(demonstrations, margins, states)

    def odds(self, rows: Ints, definitions: Definitions) -> Floats:
        """Put `rows` to the entailment model, with each label's definition."""
        texts = joined_texts([[self.values[row][name] for row in rows] for name in self._texts])
        return odds_of_labels(self._problem.services, texts, definitions)

    def logits_with(self, odds: Floats, rows: Ints, known: Ints) -> Floats:
        """Score `rows` as new ones, by a head over the table and their `odds` of each label."""
        blocks = [*(block.at(rows) for block in self.table.blocks), self._entailed(odds, known)]
        return self._learn(blocks, rows, known).logits

    def _entailed(self, odds: Floats, known: Ints) -> Block:
        block = trusted_block("the definitions", odds, _ENTAILMENT_TRUST)
        # A tie between the definitions is expected to lie at the threshold, however rare a label is.
        at_random = self.labels[known[~self._problem.is_picked[known]]]
        centre = -np.log(np.bincount(at_random, minlength=self._label_count) + 1.0)
        return replace(block, reader=ENTAILMENT, centre=centre / _ENTAILMENT_TRUST)

    def from_table(self, known: Ints, table: list[Block]) -> Draft:
        rows = np.concatenate([known, self.spare])
        return self._draft(self._learn([block.at(rows) for block in table], rows, known), rows)

    def from_readers(
        self,
        known: Ints,
        asked: Ints,
        definitions: Definitions,
        prompted: Prompted | None,
        table: list[Block],
    ) -> Draft:
        """Read the `asked` rows with the slow readers too.

        The demonstrations were not asked. Their labels count all the same, with a mean reading.
        """
        rows = np.concatenate([asked, prompted.demonstrations]) if prompted else asked
        blocks = [block.at(rows) for block in table]
        of_model: list[Block] = []
        if prompted:
            added_rows = [(0, len(prompted.demonstrations)), (0, 0)]
            margins = np.pad(prompted.margins, added_rows, mode="mean")
            states = np.pad(prompted.states, added_rows, mode="mean")
            blocks = with_model(blocks, margins, states)
            blocks, of_model = blocks[: len(table)], blocks[len(table) :]
        if definitions:
            blocks.append(self._entailed(self.odds(rows, definitions), known))
        learned = self._learn([*blocks, *of_model], rows, known).at(np.arange(len(asked)))
        return self._draft(learned, asked, prompted, definitions)

    def from_teacher(self, known: Ints, teacher: Draft, table: list[Block]) -> Draft:
        """Let the table imitate the slow readers' share of the teacher's score."""
        pairs = zip(teacher.learned.blocks, teacher.learned.fitted.weights, strict=True)
        slow = [block.logits(own) for block, own in pairs if block.reader in (ENTAILMENT, MODEL)]
        logits = sum(slow, teacher.learned.fitted.intercepts)
        imitation = imitate(table, teacher.rows, logits, self.offsets(known))
        rows = np.concatenate([known, self.spare])
        blocks = [block.at(rows) for block in (*table, imitation.block)]
        return self._draft(imitation.folded_into(self._learn(blocks, rows, known)), rows)

    def from_prompt(self, known: Ints, asked: Ints, prompted: Prompted) -> Draft:
        """The labels set only the scale and the threshold of the model's answer."""
        alone = self._learn([margin_block(prompted.margins)], asked, known)
        draft = self._draft(self._beside_table(alone, asked), asked, prompted)
        label = draft.head.label.widened(prompted.states.shape[1])
        return replace(draft, head=replace(draft.head, label=label))

    def from_definitions(self, known: Ints, asked: Ints, definitions: Definitions) -> Draft:
        """Answer as the entailment model does, whatever the labels say."""
        block = self._entailed(self.odds(asked, definitions), known)
        fitted = Fitted([block.expected_weights(self._label_count)], np.zeros(self._label_count))
        alone = Learned([block], fitted, fitted.logits([block]))
        return self._draft(self._beside_table(alone, asked), asked, None, definitions)

    def gain(self, first: Draft, second: Draft) -> tuple[float, float]:
        """Give `gain_in_loss` on the labelled rows of both. Too few leave it wholly in doubt."""
        own, other, labels = self._on_shared_rows(first, second)
        has_label = labels != UNLABELLED
        is_a_label_unseen = len(np.unique(labels[has_label])) < len(self._problem.definitions)
        if is_a_label_unseen or not self._problem.has_labels_to_judge:
            return 0, np.inf
        return gain_in_loss(own[has_label], other[has_label], labels[has_label])

    def disagreement(self, first: Draft, second: Draft, known: Ints) -> float:
        """Give the share of the first one's answers that the second changes, each label alike."""
        own, other, _ = self._on_shared_rows(first, second)
        answers, others = ((logits + self.offsets(known)).argmax(axis=1) for logits in (own, other))
        return float(np.mean([np.mean(others[answers == one] != one) for one in set(answers)]))

    def offsets(self, known: Ints) -> Floats:
        return best_offsets(self._problem, known[~self._problem.is_picked[known]])

    def _on_shared_rows(self, first: Draft, second: Draft) -> tuple[Floats, Floats, Ints]:
        """Give the logits of each, and the labels."""
        rows, own, other = np.intersect1d(first.rows, second.rows, return_indices=True)
        return first.learned.logits[own], second.learned.logits[other], self.labels[rows]

    def _beside_table(self, alone: Learned, rows: Ints) -> Learned:
        """Add the table's blocks without weight, for the limits to move."""
        table = [block.at(rows) for block in self.table.blocks]
        nothing = [np.zeros((len(block.factor), self._label_count)) for block in table]
        fitted = replace(alone.fitted, weights=[*nothing, *alone.fitted.weights])
        return Learned([*table, *alone.blocks], fitted, alone.logits)

    def _learn(self, blocks: list[Block], rows: Ints, known: Ints) -> Learned:
        """`blocks` hold `rows`."""
        place = np.full(len(self.labels), -1)
        place[rows] = np.arange(len(rows))
        known = known[place[known] >= 0]
        return learn(blocks, place[known], self.labels[known], self._label_count)

    def _draft(
        self,
        learned: Learned,
        rows: Ints,
        prompted: Prompted | None = None,
        definitions: Definitions = (),
    ) -> Draft:
        """Its head reads only the readers that its blocks come from."""
        readers = {block.reader for block in learned.blocks}
        head = Head(
            self.table.encodings,
            learned.linear(),
            embedded=self.table.embedded if EMBEDDER in readers else [],
            entailed=self._texts if definitions else [],
            definitions=list(definitions),
            reads_margins=prompted is not None,
            depths=self.depths if prompted else [],
        )
        return Draft(learned, rows, head, prompted.demonstrations if prompted else None)
