"""Fit a blend to some of a problem's labels. What needs no label is done once, for all folds."""

from dataclasses import dataclass, replace

import numpy as np

from fairjudge.core.arrays import Floats, Ints
from fairjudge.model.blend.alternatives import NO_LIMIT, Tradeoff
from fairjudge.model.blend.budget import (
    Budget,
    best_offsets,
    blend_limits,
    budget_of,
    readable_columns,
    spare_rows,
)
from fairjudge.model.blend.gaps import UNLABELLED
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
    learn,
    learning_curve,
    taught,
)
from fairjudge.model.blend.limiting import Rule
from fairjudge.model.blend.screening import MOST_ROWS_COMPARED, follows_rows, may_know_labels
from fairjudge.model.blend.table import encode_table
from fairjudge.model.blend.weighing import Block, weigh
from fairjudge.model.head import Head, Linear
from fairjudge.model.predictor import margins_and_states
from fairjudge.model.problem import Problem, Selection

PROMPT_ALONE, REGRESSION_ALONE = "prompt alone", "regression alone"
# A model's states say most about the label shortly before its last layer.
_DEPTH = 5 / 6
# In log loss. A smaller gain is not worth running a language model for every new row.
_SMALLEST_GAIN = 0.01


@dataclass(frozen=True)
class _Draft:
    """A head before any limit. `rows` are those that `learned` has scored."""

    learned: Learned
    rows: Ints
    head: Head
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
            details = {"model_use": use, "model_helped": gain > doubt, "jury_losses": scores}
        tradeoff = self._tradeoff(best, known)
        chosen = self._selection(best, tradeoff, tradeoff.chosen)
        parts = dict.fromkeys(drafts, chosen)
        for name, draft in drafts.items():
            if draft is not best:
                of_part = self._tradeoff(draft, known)
                parts[name] = self._selection(draft, of_part, of_part.chosen)
        if self._problem.limits.compare_groups:
            parts[NO_LIMIT] = self._selection(best, tradeoff, tradeoff.unlimited)
        if not is_final:
            return replace(chosen, parts=parts)

        if self._problem.settings.method == "blend":  # A rival's price stops nothing.
            tradeoff.refuse_a_costly_default()
        details |= tradeoff.details(may_leave_out=not chosen.asks_model)
        details["learning_curve"] = self._learning_curve(best, known)
        most = chosen.most_confirming
        details["is_budget_spent"] = most is not None and most < len(self._problem.unlabelled or ())
        return replace(chosen, parts=parts, details=details)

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
        return Head(
            self._table.encodings,
            label,
            embedded=self._table.embedded,
            reads_margins=reads_model,
            depths=self._depths if reads_model else [],
        )

    def _from_table(self, known: Ints, blocks: list[Block]) -> _Draft:
        rows = np.concatenate([known, self._spare])
        learned = self._learn([block.at(rows) for block in blocks], rows, known)
        return _Draft(learned, rows, self._head(learned.linear()))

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
        return _Draft(learned, asked, head, demonstrations)

    def _from_prompt(
        self, known: Ints, demonstrations: Ints, asked: Ints, margins: Floats, states: Floats
    ) -> _Draft:
        """The labels set only its scale and threshold. The table is there only for the limits."""
        alone = self._learn([margin_block(margins)], asked, known)
        table = [block.at(asked) for block in self._table.blocks]
        nothing = [np.zeros((len(block.factor), self._label_count)) for block in table]
        fitted = replace(alone.fitted, weights=[*nothing, *alone.fitted.weights])
        learned = Learned([*table, *alone.blocks], fitted, alone.logits)
        head = self._head(learned.linear().widened(states.shape[1]), reads_model=True)
        return _Draft(learned, asked, head, demonstrations)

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

    def _tradeoff(self, draft: _Draft, known: Ints) -> Tradeoff:
        problem = self._problem
        kept = np.arange(len(draft.rows))[-2 * self.budget.spare_rows :]
        return Tradeoff(
            problem,
            blend_limits(problem),
            draft.learned.at(kept),
            self._groups[draft.rows[kept]],
            self._labels[draft.rows[kept]],
            best_offsets(problem, known[~problem.is_picked[known]]),
            self.budget.confirming(draft.head),
        )

    def _selection(self, draft: _Draft, tradeoff: Tradeoff, rule: Rule) -> Selection:
        selection = tradeoff.selection(rule, draft.head)
        if draft.demonstrations is None:
            return selection
        return replace(selection, rows=draft.demonstrations.tolist(), columns=self._shown)

    def _learning_curve(self, draft: _Draft, known: Ints) -> list[dict[str, float]]:
        at_random = np.flatnonzero(np.isin(draft.rows, known[~self._problem.is_picked[known]]))
        labels = self._labels[draft.rows[at_random]]
        return learning_curve(draft.learned.blocks, at_random, labels, self._label_count)
