"""Fit a blend to some of a problem's labels: choose its readers, and keep it to the limits."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from fairjudge.core.arrays import Floats, Ints
from fairjudge.documents import Record
from fairjudge.model.blend.alternatives import NO_LIMIT, Tradeoff
from fairjudge.model.blend.budget import Budget, blend_limits, budget_of
from fairjudge.model.blend.drafts import Definitions, Draft, Drafter, Prompted
from fairjudge.model.blend.gaps import UNLABELLED
from fairjudge.model.blend.jury import choose_wordings, has_choice
from fairjudge.model.blend.learning import learning_curve, taught
from fairjudge.model.blend.limiting import Rule
from fairjudge.model.blend.prompting import draw_demonstrations
from fairjudge.model.blend.screening import MOST_ROWS_COMPARED, follows_rows, may_know_labels
from fairjudge.model.blend.weighing import Block
from fairjudge.model.head import EMBEDDER, ENTAILMENT, MODEL
from fairjudge.model.problem import Problem, Selection

PROMPT_ALONE, REGRESSION_ALONE = "prompt alone", "regression alone"
DEFINITIONS_ALONE = "definitions alone"
READ, TAUGHT, NO_GAIN = "read", "taught", "no gain"
"""What became of a reader."""
# In log loss. A smaller gain is not worth running a model for every new row.
_SMALLEST_GAIN = 0.01
# Where a student differs from its teacher, it is right nearly as often. So to change this share of
# the answers costs about a point and a half of accuracy.
_MOST_CHANGED_BY_STUDENT = 0.125
_FEWEST_TO_TEACH = 50
_NO_ROWS: Ints = np.zeros(0, np.int64)

Recipe = Callable[[list[Block]], Draft]
"""Makes a draft from these of the table's blocks."""


class Blender:
    """What needs no label is done once, for all folds."""

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self.budget: Budget = budget_of(problem)
        self._drafter = Drafter(problem)
        self._labels = self._drafter.labels
        self._table = self._drafter.table.blocks

    def fit(self, rows: Ints, *, is_final: bool = False) -> Selection:
        """Learn from the labels of these training rows, and of no others."""
        order = self._problem.order
        known = order[np.isin(order, rows)]
        best, drafts, details = self._best_draft(known, is_final)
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
        details |= tradeoff.details(may_leave_out=not chosen.slow_readers)
        details["learning_curve"] = self._learning_curve(best, known)
        most = chosen.most_confirming
        details["is_budget_spent"] = most is not None and most < len(self._problem.unlabelled or ())
        return replace(chosen, parts=parts, details=details)

    def _best_draft(self, known: Ints, is_final: bool) -> tuple[Draft, dict[str, Draft], Record]:
        """Return it, the simpler drafts to measure beside it, and what became of each reader."""
        problem, drafter = self._problem, self._drafter
        plain = drafter.from_table(known, self._table)
        simpler = {REGRESSION_ALONE: plain}
        details: Record = {}
        tried = [EMBEDDER] if drafter.table.embedded else []
        live: Recipe | None = None
        prompted = None
        wordings: Definitions = []
        spare = self.budget.spare if is_final else self.budget.spare_in_folds
        if problem.definitions:
            # The folds share what was read, unless their juries may choose other wordings.
            asked = self._asked(
                known, _NO_ROWS, spare if has_choice(problem) else self.budget.spare
            )
            tried.append(ENTAILMENT)
            wordings = choose_wordings(problem, drafter, known, asked)
            details["definitions"] = [sentence for own in wordings for sentence in own]
            simpler[DEFINITIONS_ALONE] = drafter.from_definitions(known, asked, wordings)
            live = partial(drafter.from_readers, known, asked, wordings, None)
        if problem.services.has_model and problem.has_labels_to_judge:
            tried.append(MODEL)
            live, asked, prompted = self._try_model(known, wordings, spare, live)
            simpler[PROMPT_ALONE] = drafter.from_prompt(known, asked, prompted)

        recipe: Recipe = partial(drafter.from_table, known)
        best, taught_by = plain, set()
        if live:
            teacher = live(self._table)
            pupil = self._pupil(known, teacher, prompted)
            student = pupil(self._table)
            changed = drafter.disagreement(teacher, student, known)
            if self._is_worth_its_cost(teacher, student, changed):
                recipe, best = live, teacher
            elif sum(drafter.gain(student, plain)) > _SMALLEST_GAIN:
                recipe, best, taught_by = pupil, student, teacher.head.slow_readers
            details["changed_by_student"] = changed
        if set(tried) - {EMBEDDER}:
            gain, doubt = drafter.gain(best, plain)
            details["model_helped"] = gain > doubt
        best = self._without_idle_embedder(known, recipe, best)
        uses = dict.fromkeys(tried, NO_GAIN) | dict.fromkeys(sorted(taught_by), TAUGHT)
        uses |= dict.fromkeys(best.head.readers, READ)
        details |= {"readers": uses, "model_use": uses.get(MODEL, "none")}
        return best, simpler if problem.has_labels_to_judge else {}, details

    def _asked(self, known: Ints, demonstrations: Ints, spare: int) -> Ints:
        """Give the rows for a slow reader. A demonstration would find its answer in the prompt."""
        affordable = known[np.isin(known, self._problem.order[: self.budget.labelled])]
        labelled = affordable[~np.isin(affordable, demonstrations)]
        return np.concatenate([labelled, self._drafter.spare[:spare]])

    def _try_model(
        self, known: Ints, wordings: Definitions, spare: int, without: Recipe | None
    ) -> tuple[Recipe | None, Ints, Prompted]:
        """Return the recipe with the model if it may help, the rows that were asked, and its answers.

        Beside the definitions, it must clearly gain on the labelled rows before it reads any other.
        """
        drafter, demonstrations = self._drafter, draw_demonstrations(self._problem, known)
        if without:
            asked = self._asked(known, demonstrations, 0)
            prompted = drafter.prompted(demonstrations, asked)
            with_it = drafter.from_readers(known, asked, wordings, prompted, self._table)
            gain, doubt = drafter.gain(with_it, without(self._table))
            if gain - doubt <= _SMALLEST_GAIN:
                return without, asked, prompted
        asked = self._asked(known, demonstrations, spare)
        prompted = drafter.prompted(demonstrations, asked)
        # Hidden states can tell the labels even where the margins do not.
        if drafter.depths or self._may_know_labels(asked, prompted.margins):
            return self._with_model(known, asked, wordings, prompted), asked, prompted
        return without, asked, prompted

    def _with_model(
        self, known: Ints, asked: Ints, wordings: Definitions, prompted: Prompted
    ) -> Recipe:
        """Keep the definitions beside the model, unless they clearly add nothing."""
        alone = partial(self._drafter.from_readers, known, asked, [], prompted)
        if not wordings:
            return alone
        both = partial(self._drafter.from_readers, known, asked, wordings, prompted)
        may_gain = sum(self._drafter.gain(both(self._table), alone(self._table))) > _SMALLEST_GAIN
        return both if may_gain else alone

    def _may_know_labels(self, asked: Ints, margins: Floats) -> bool:
        """Rows that the prompt shows alike get one margin, whatever the model knows."""
        drafter = self._drafter
        shown = [repr([drafter.values[row][column] for column in drafter.shown]) for row in asked]
        distinct = np.sort(np.unique(shown, return_index=True)[1])[:MOST_ROWS_COMPARED]
        blocks = [block.at(asked[distinct]) for block in self._table]
        has_label = self._labels[asked] != UNLABELLED
        labels = self._labels[asked[has_label]]
        return may_know_labels(margins[has_label], labels, follows_rows(blocks, margins[distinct]))

    def _pupil(self, known: Ints, teacher: Draft, prompted: Prompted | None) -> Recipe:
        """Texts imitate the teacher. A table only leans its way, as the model reads tables badly."""
        if self.budget.has_prose or not prompted:
            return partial(self._drafter.from_teacher, known, teacher)
        margins = prompted.margins
        return lambda table: self._drafter.from_table(known, taught(table, teacher.rows, margins))

    def _is_worth_its_cost(self, teacher: Draft, student: Draft, changed: float) -> bool:
        """Say whether to run the slow readers for every new row.

        A few labels seldom settle it. Then a table does without them, and texts do if the student
        answers much as its teacher does.
        """
        gain, doubt = self._drafter.gain(teacher, student)
        if gain - doubt > _SMALLEST_GAIN:
            return True
        if not self.budget.has_prose or gain + doubt / 2 <= _SMALLEST_GAIN:
            return False
        return changed > _MOST_CHANGED_BY_STUDENT or len(teacher.rows) < _FEWEST_TO_TEACH

    def _without_idle_embedder(self, known: Ints, recipe: Recipe, draft: Draft) -> Draft:
        others = [block for block in self._table if block.reader != EMBEDDER]
        if not (others and draft.head.embedded):
            return draft
        without = recipe(others)
        may_gain = sum(self._drafter.gain(draft, without)) > _SMALLEST_GAIN
        changed = self._drafter.disagreement(draft, without, known)
        return draft if may_gain or changed > _MOST_CHANGED_BY_STUDENT else without

    def _tradeoff(self, draft: Draft, known: Ints) -> Tradeoff:
        kept = np.arange(len(draft.rows))[-2 * self.budget.spare_rows :]
        return Tradeoff(
            self._problem,
            blend_limits(self._problem),
            draft.learned.at(kept),
            self._drafter.groups[draft.rows[kept]],
            self._labels[draft.rows[kept]],
            self._drafter.offsets(known),
            self.budget.confirming(draft.head),
        )

    def _selection(self, draft: Draft, tradeoff: Tradeoff, rule: Rule) -> Selection:
        selection = tradeoff.selection(rule, draft.head)
        if draft.demonstrations is None:
            return selection
        return replace(selection, rows=draft.demonstrations.tolist(), columns=self._drafter.shown)

    def _learning_curve(self, draft: Draft, known: Ints) -> list[dict[str, float]]:
        at_random = np.flatnonzero(np.isin(draft.rows, known[~self._problem.is_picked[known]]))
        labels = self._labels[draft.rows[at_random]]
        return learning_curve(draft.learned.blocks, at_random, labels, self._problem.shape[1])
