"""Fit a blend to some of a problem's labels. What needs no label is done once, for all folds."""

from dataclasses import dataclass, replace

import numpy as np

from fairjudge.core.arrays import Floats, Ints
from fairjudge.core.fairness.metrics import softmax
from fairjudge.core.rows import PERSON
from fairjudge.core.threshold import Goal
from fairjudge.model.blend.budget import (
    Budget,
    best_offsets,
    blend_limits,
    budget_of,
    readable_columns,
    spare_rows,
)
from fairjudge.model.blend.correction import UNLABELLED, Sample, fit_correction
from fairjudge.model.blend.jury import (
    JURORS,
    candidate_sets,
    gain_in_loss,
    losses,
    margin_block,
    prompt_format,
    with_model,
)
from fairjudge.model.blend.learning import (
    Learned,
    held_out_logits,
    learn,
    learning_curve,
    taught,
    telling_words,
)
from fairjudge.model.blend.screening import MOST_ROWS_COMPARED, follows_rows, may_know_labels
from fairjudge.model.blend.table import encode_table
from fairjudge.model.blend.weighing import Block, weigh
from fairjudge.model.confirming import goal_for
from fairjudge.model.head import Head, Linear
from fairjudge.model.predictor import margins_and_states
from fairjudge.model.problem import Problem, Selection

PROMPT_ALONE, REGRESSION_ALONE, NO_LIMIT = "prompt alone", "regression alone", "no limit"
# A model's states say most about the label shortly before its last layer.
_DEPTH = 5 / 6
_ENOUGH_TO_GUESS_GROUPS = 1000
# In log loss. A smaller gain is not worth running a language model for every new row.
_SMALLEST_GAIN = 0.01


@dataclass(frozen=True)
class _Draft:
    """A head before its correction. `rows` are those that `learned` has scored."""

    learned: Learned
    rows: Ints
    head: Head
    shares: dict[str, float]
    demonstrations: Ints | None = None


class Blender:
    """Rows are numbered through the labelled ones, and on through the spare ones without a label."""

    def __init__(self, problem: Problem) -> None:
        self._problem, train = problem, problem.train
        self._label_count = problem.shape[1]
        self.budget: Budget = budget_of(problem)
        spare = spare_rows(problem)
        self._values = [*train.features(), *spare.features()]
        self._groups = np.concatenate([train.groups, spare.groups])
        self._labels = np.concatenate([train.labels, np.full(len(spare), UNLABELLED)])
        self._spare = len(train) + np.arange(len(spare))
        columns = [problem.columns[name] for name in readable_columns(problem)]
        self._table = encode_table(self._values, columns, problem.services.embed)
        self._shown = list(prompt_format(problem).columns)
        layers = problem.services.layer_count
        self._depths = [max(round(_DEPTH * layers), 1)] if layers else []
        self._group_models: dict[bytes, Learned | None] = {}
        self._texts = np.array([*train.texts, *spare.texts], object)

    def fit(self, rows: Ints, *, is_final: bool = False) -> Selection:
        """From the labels of these training rows, and of no others."""
        order = self._problem.order
        known = order[np.isin(order, rows)]
        drafts = {REGRESSION_ALONE: self._from_table(known, self._table.blocks)}
        best = drafts[REGRESSION_ALONE]
        details: dict[str, object] = {"model_use": "none"}
        if self._problem.services.has_model:
            demonstrations, scores = self.choose_demonstrations(known)
            asked = self._asked(known, demonstrations, is_final)
            margins, states = self._read(demonstrations, asked)
            drafts[PROMPT_ALONE] = self._from_prompt(known, demonstrations, asked, margins, states)
            use = "no gain"
            # Hidden states can tell the labels even where the margins do not.
            if self._depths or self._may_know_labels(asked, margins):
                pupil = self._from_table(known, taught(self._table.blocks, asked, margins))
                live = self._from_all(known, demonstrations, asked, margins, states)
                best, use = self._worth_its_cost(live, pupil, drafts[REGRESSION_ALONE])
            gain, doubt = self._gain(best, drafts[REGRESSION_ALONE])
            details = {"model_use": use, "model_helped": gain > doubt}
        groups = self._group_model(known)
        chosen = self._corrected(best, known, groups)
        parts = {name: self._corrected(draft, known, groups) for name, draft in drafts.items()}
        if self._problem.limits.compare_groups:
            parts[NO_LIMIT] = self._corrected(best, known, None)
        if not is_final:
            return replace(chosen, parts=parts)
        more = self._explained(
            best, known, groups if chosen.head and chosen.head.correction else None
        )
        if self._problem.services.has_model:
            more["jury_losses"] = scores
        most, at_hand = chosen.most_confirming, len(self._problem.unlabelled or ())
        more["is_budget_spent"] = most is not None and most < at_hand
        return replace(chosen, parts=parts, details=details | more)

    def _read(self, demonstrations: Ints, rows: Ints) -> tuple[Floats, Floats]:
        """The margins and hidden states of `rows`, under a prompt with these demonstrations."""
        problem = self._problem
        predictor = Selection(rows=demonstrations.tolist(), columns=self._shown).predictor(problem)
        texts = [predictor.row_format.text(self._values[row]) for row in rows]
        return margins_and_states(
            problem.services, predictor.prompt, texts, self._label_count, self._depths
        )

    def choose_demonstrations(self, known: Ints) -> tuple[Ints, list[float]]:
        """The demonstrations under which the head best predicts jurors that it has not seen."""
        eligible = [one for one in candidate_sets(self._problem) if np.isin(one, known).all()]
        if len(eligible) < 2:
            return (eligible or [np.zeros(0, np.int64)])[0], []
        seated, scores = known[np.isin(known, self._problem.jury)], []
        for demonstrations in eligible:
            jurors = seated[~np.isin(seated, demonstrations)][:JURORS]
            table = [block.at(jurors) for block in self._table.blocks]
            blocks = with_model(table, *self._read(demonstrations, jurors))
            held_out = weigh(blocks, self._labels[jurors], self._label_count).held_out
            scores.append(float(losses(held_out, self._labels[jurors]).mean()))
        return eligible[int(np.argmin(scores))], scores

    def _asked(self, known: Ints, demonstrations: Ints, is_final: bool) -> Ints:
        """The rows to put to the model. A demonstration would find its own answer in the prompt."""
        affordable = known[np.isin(known, self._problem.order[: self.budget.labelled])]
        spare = self._spare[: self.budget.spare if is_final else self.budget.spare_in_folds]
        return np.concatenate([affordable[~np.isin(affordable, demonstrations)], spare])

    def _may_know_labels(self, asked: Ints, margins: Floats) -> bool:
        """Rows that the prompt shows alike get one margin, whatever the model knows."""
        shown = [repr([self._values[row][column] for column in self._shown]) for row in asked]
        distinct = np.sort(np.unique(shown, return_index=True)[1])[:MOST_ROWS_COMPARED]
        blocks = [block.at(asked[distinct]) for block in self._table.blocks]
        has_label = self._labels[asked] != UNLABELLED
        labels = self._labels[asked[has_label]]
        return may_know_labels(margins[has_label], labels, follows_rows(blocks, margins[distinct]))

    def _learn(self, blocks: list[Block], rows: Ints, known: Ints) -> Learned:
        """`blocks` hold `rows`, of which those among `known` may show their labels."""
        place = np.full(len(self._labels), -1)
        place[rows] = np.arange(len(rows))
        known = known[place[known] >= 0]
        return learn(blocks, place[known], self._labels[known], self._label_count)

    def _head(self, label: Linear, *, reads_model: bool = False) -> Head:
        table, depths = self._table, self._depths if reads_model else []
        return Head(table.encodings, label, None, None, table.embedded, reads_model, depths)

    def _from_table(self, known: Ints, blocks: list[Block]) -> _Draft:
        rows = np.concatenate([known, self._spare])
        learned = self._learn([block.at(rows) for block in blocks], rows, known)
        return _Draft(learned, rows, self._head(learned.linear()), learned.shares())

    def _from_all(
        self, known: Ints, demonstrations: Ints, asked: Ints, margins: Floats, states: Floats
    ) -> _Draft:
        """The demonstrations were not asked. Their labels count all the same, with a mean reading."""
        rows = np.concatenate([asked, demonstrations])
        added_rows = [(0, len(demonstrations)), (0, 0)]
        margins = np.pad(margins, added_rows, mode="mean")
        states = np.pad(states, added_rows, mode="mean")
        blocks = with_model([block.at(rows) for block in self._table.blocks], margins, states)
        learned = self._learn(blocks, rows, known).at(np.arange(len(asked)))
        head = self._head(learned.linear(), reads_model=True)
        return _Draft(learned, asked, head, learned.shares(), demonstrations)

    def _from_prompt(
        self, known: Ints, demonstrations: Ints, asked: Ints, margins: Floats, states: Floats
    ) -> _Draft:
        """The labels set only its scale and threshold. The table is read only for the correction."""
        learned = self._learn([margin_block(margins)], asked, known)
        own, width = learned.linear(), sum(len(block.factor) for block in self._table.blocks)
        weights = np.pad(own.weights, [(0, 0), (width, states.shape[1])])
        head = self._head(replace(own, weights=weights.tolist()), reads_model=True)
        return _Draft(learned, asked, head, {}, demonstrations)

    def _worth_its_cost(self, live: _Draft, pupil: _Draft, plain: _Draft) -> tuple[_Draft, str]:
        """`live` reads the model for every row, `pupil` was only taught by it, and `plain` neither.

        A few labels seldom settle it. Then sentences keep the model, and a table does not.
        """
        gain, doubt = self._gain(live, pupil)
        has_prose = bool(self._table.embedded)
        if gain + (doubt / 2 if has_prose else -doubt) > _SMALLEST_GAIN:
            return live, "read"
        gain, doubt = self._gain(pupil, plain)
        return (pupil, "taught") if gain + doubt > _SMALLEST_GAIN else (plain, "no gain")

    def _gain(self, first: _Draft, second: _Draft) -> tuple[float, float]:
        """On the labelled rows of both."""
        rows, *places = np.intersect1d(first.rows, second.rows, return_indices=True)
        labels = self._labels[rows]
        has_label = labels != UNLABELLED
        own, other = (
            draft.learned.logits[at[has_label]]
            for draft, at in zip((first, second), places, strict=True)
        )
        return gain_in_loss(own, other, labels[has_label])

    def _group_model(self, known: Ints) -> Learned | None:
        """It scores all rows. None if there is no limit for it to serve, or if it only guesses.

        Where the columns say nothing of the group, a gap is luck, and closing it only costs accuracy.
        """
        if not self._problem.limits.compare_groups:
            return None
        rows: Ints = self._spare
        if len(rows) < _ENOUGH_TO_GUESS_GROUPS:
            rows = np.concatenate([known, rows])[: self.budget.spare_rows]
        if rows.tobytes() not in self._group_models:
            learned = learn(self._table.blocks, rows, self._groups[rows], self._problem.shape[0])
            self._group_models = {
                rows.tobytes(): learned if self._beats_guessing(learned, rows) else None
            }
        return self._group_models[rows.tobytes()]

    def _beats_guessing(self, groups: Learned, rows: Ints) -> bool:
        """On held-out rows. Of a case's copies only one counts, or the others would give it away."""
        problem = self._problem
        if self.budget.has_prose or PERSON in (problem.spare or problem.train).marks:
            rows = rows[np.sort(np.unique(self._texts[rows], return_index=True)[1])]
        truth = self._groups[rows]
        chances = softmax(held_out_logits(groups.blocks, rows, truth, problem.shape[0]))
        shares = np.bincount(truth)[truth] / len(rows)
        return bool(np.log(chances[np.arange(len(rows)), truth] / shares).sum() > 0)

    def _goal(self, rows: int, confirming: int | None) -> Goal:
        return goal_for(self._problem, rows, blend_limits(self._problem), confirming)

    def _corrected(self, draft: _Draft, known: Ints, groups: Learned | None) -> Selection:
        problem, kept = self._problem, slice(-2 * self.budget.spare_rows, None)
        rows, confirming = draft.rows[kept], self.budget.confirming(draft.head)
        of_group = softmax(groups.logits[rows]) if groups else np.ones((len(rows), 1))
        sample = Sample(
            draft.learned.logits[kept], of_group, self._groups[rows], self._labels[rows]
        )
        offsets = best_offsets(problem, known[~problem.is_picked[known]])
        correction, offsets = fit_correction(
            sample, self._goal(len(rows), confirming), offsets, groups.linear() if groups else None
        )
        head = replace(draft.head, correction=correction)
        return Selection(
            rows=[] if draft.demonstrations is None else draft.demonstrations.tolist(),
            columns=[] if draft.demonstrations is None else self._shown,
            offsets=offsets.tolist(),
            head=head.calibrated(sample.logits, of_group, sample.labels),
            most_confirming=confirming,
        )

    def _explained(self, draft: _Draft, known: Ints, groups: Learned | None) -> dict[str, object]:
        at_random = np.flatnonzero(np.isin(draft.rows, known[~self._problem.is_picked[known]]))
        labels = self._labels[draft.rows[at_random]]
        return {
            "rests_on": draft.shares,
            "correction_proxies": groups.shares() if groups else {},
            "correction_words": telling_words(self._table.encodings, groups) if groups else [],
            "learning_curve": learning_curve(
                draft.learned.blocks, at_random, labels, self._label_count
            ),
        }
