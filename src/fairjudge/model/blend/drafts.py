"""Heads before any limit, each fitted to the labels from another choice of readers."""

from dataclasses import dataclass, replace

import numpy as np

from fairjudge.core.arrays import Floats, Ints
from fairjudge.model.blend.budget import best_offsets, readable_columns, spare_rows
from fairjudge.model.blend.gaps import UNLABELLED
from fairjudge.model.blend.jury import gain_in_loss, margin_block, prompt_format, with_model
from fairjudge.model.blend.learning import Learned, learn
from fairjudge.model.blend.student import imitate
from fairjudge.model.blend.table import encode_table
from fairjudge.model.blend.weighing import Block, Fitted, trusted_block
from fairjudge.model.head import EMBEDDER, ENTAILMENT, MODEL, Head
from fairjudge.model.predictor import joined_texts, margins_and_states
from fairjudge.model.problem import Problem, Selection

# A model's states say most about the label shortly before its last layer.
_DEPTH = 5 / 6
# An entailment model is far surer than it is right. This share of its log-odds is believed at first.
_ENTAILMENT_TRUST = 0.3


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

    def entailed(self, rows: Ints) -> Block:
        """Put `rows` to the entailment model, with each label's definition."""
        texts = joined_texts([[self.values[row][name] for row in rows] for name in self._texts])
        odds = self._problem.services.entail(texts, self._problem.definitions)
        block = trusted_block("the definitions", odds, _ENTAILMENT_TRUST)
        return replace(block, reader=ENTAILMENT)

    def from_table(self, known: Ints, table: list[Block]) -> Draft:
        rows = np.concatenate([known, self.spare])
        return self._draft(self._learn([block.at(rows) for block in table], rows, known), rows)

    def from_readers(
        self, known: Ints, asked: Ints, entails: bool, prompted: Prompted | None, table: list[Block]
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
        if entails:
            blocks.append(self._at_threshold(self.entailed(rows), known))
        learned = self._learn([*blocks, *of_model], rows, known).at(np.arange(len(asked)))
        return self._draft(learned, asked, prompted)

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

    def from_definitions(self, known: Ints, asked: Ints) -> Draft:
        """Answer as the entailment model does, whatever the labels say."""
        block = self._at_threshold(self.entailed(asked), known)
        fitted = Fitted([block.expected_weights(self._label_count)], np.zeros(self._label_count))
        alone = Learned([block], fitted, fitted.logits([block]))
        return self._draft(self._beside_table(alone, asked), asked)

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

    def _at_threshold(self, block: Block, known: Ints) -> Block:
        """Expect a tie between the definitions to lie at the threshold, however rare a label is."""
        at_random = self.labels[known[~self._problem.is_picked[known]]]
        rows = np.bincount(at_random, minlength=self._label_count)
        return replace(block, centre=-np.log(rows + 1.0) / _ENTAILMENT_TRUST)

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

    def _draft(self, learned: Learned, rows: Ints, prompted: Prompted | None = None) -> Draft:
        """Its head reads only the readers that its blocks come from."""
        readers = {block.reader for block in learned.blocks}
        head = Head(
            self.table.encodings,
            learned.linear(),
            embedded=self.table.embedded if EMBEDDER in readers else [],
            entailed=self._texts if ENTAILMENT in readers else [],
            definitions=list(self._problem.definitions) if ENTAILMENT in readers else [],
            reads_margins=prompted is not None,
            depths=self.depths if prompted else [],
        )
        return Draft(learned, rows, head, prompted.demonstrations if prompted else None)
