"""A jury chooses among the wordings of each label's definition, by accuracy and by gap.

A few labels can hardly tell two wordings apart. So rows without a label sit on the jury too, and
count towards each label by the chance that all wordings together give it.
"""

import numpy as np

from fairjudge.core.arrays import Floats, Ints
from fairjudge.core.fairness.limits import Limits
from fairjudge.core.threshold import Goal
from fairjudge.model.blend.drafts import Definitions, Drafter
from fairjudge.model.blend.gaps import Excess, Sample
from fairjudge.model.problem import Problem

_JURORS = 128
# This many labels make up for a poor wording, so that a jury gains nothing.
_MOST_LABELS = 64
# About what it costs in balanced accuracy to close a point of gap later.
_GAP_WEIGHT = 0.5
# Each further wording is read for every row.
_SMALLEST_GAIN = 0.005


def has_choice(problem: Problem) -> bool:
    has_several = any(len(wordings) > 1 for wordings in problem.definitions)
    return has_several and len(problem.train) <= _MOST_LABELS


def choose_wordings(problem: Problem, drafter: Drafter, known: Ints, rows: Ints) -> Definitions:
    """The jury is the first of `rows`, each `known` or spare. The labels take turns.

    As the paper adds demonstrations, it adds the wording that scores best, while that gains enough.
    """
    if not has_choice(problem):
        return [wordings[:1] for wordings in problem.definitions]
    chosen = list(problem.definitions)
    jurors, offsets = rows[:_JURORS], drafter.offsets(known)
    sentences = [sentence for wordings in chosen for sentence in wordings]
    odds_of = dict(zip(sentences, drafter.odds(jurors, [(s,) for s in sentences]).T, strict=True))

    def logits(definitions: Definitions) -> Floats:
        odds = [np.mean([odds_of[sentence] for sentence in own], axis=0) for own in definitions]
        return drafter.logits_with(np.column_stack(odds), jurors, known)

    jury = Sample.of(logits(chosen), drafter.groups[jurors], drafter.labels[jurors])
    for label, wordings in enumerate(problem.definitions):
        kept: tuple[str, ...] = ()
        best = -np.inf
        while left := [sentence for sentence in wordings if sentence not in kept]:
            trials = [[*chosen[:label], (*kept, one), *chosen[label + 1 :]] for one in left]
            scores = [jury_score(jury, logits(trial) + offsets, problem.limits) for trial in trials]
            if max(scores) <= best + _SMALLEST_GAIN:
                break
            kept, best = (*kept, left[np.argmax(scores)]), max(scores)
        chosen[label] = kept
    return chosen


def jury_score(jury: Sample, scores: Floats, limits: Limits) -> float:
    """Balanced accuracy, less a price on the gap that neither the limit nor luck accounts for."""
    answers = scores.argmax(axis=1)
    accuracy = jury.figures(answers, limits.gap)["balanced_accuracy"]
    if not limits.compare_groups:
        return accuracy
    given, goal = np.eye(scores.shape[1])[answers], Goal(limits)
    luck = Excess(jury, goal).rates.luck(given)
    return accuracy - _GAP_WEIGHT * float(Excess(jury, goal, luck).of(given).max())
