"""From a classifier's answers to several sets of held-out rows, to one verdict on them all."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa

from fairjudge.core.arrays import Bools, Floats, Ints
from fairjudge.core.rows import IS_FROM_FILE, IS_NEWEST, PERSON, Rows
from fairjudge.documents import Confirmation
from fairjudge.methods import limits_to_check
from fairjudge.model.problem import Setup
from fairjudge.verdicts.answers import UNLABELLED, Answers, weights_of
from fairjudge.verdicts.confirmation import confirm, evidence_of, more_labels_needed
from fairjudge.verdicts.shift import Part, disagreements, shifted_columns

WITHOUT_LABELS = "unlabelled"
_ALWAYS_COUNTED = ("validation", "train", WITHOUT_LABELS)


@dataclass(frozen=True)
class Answered:
    """One set of rows, with a classifier's answers to them."""

    rows: Rows
    predictions: Ints
    probabilities: Floats | None = None


AnsweredSets = Mapping[str, Answered]
"""By the rows' source: `test`, `validation`, `train`, `cross_validated` or `WITHOUT_LABELS`."""


def pooled(setup: Setup, sets: AnsweredSets) -> Answers:
    sizes = [len(one.rows) for one in sets.values()]
    has_label = np.repeat([source != WITHOUT_LABELS for source in sets], sizes)
    weights = 1 / np.where(has_label, setup.copies, setup.unlabelled_copies)
    people = [one.rows.marks[PERSON] for one in sets.values() if PERSON in one.rows.marks]
    if people:
        is_known = np.repeat([PERSON in one.rows.marks for one in sets.values()], sizes)
        weights[is_known] *= weights_of(np.concatenate(people))
    chances = [one.probabilities for one in sets.values() if one.probabilities is not None]
    return Answers(
        np.concatenate([one.rows.groups for one in sets.values()]),
        np.where(has_label, np.concatenate([one.rows.labels for one in sets.values()]), UNLABELLED),
        np.concatenate([one.predictions for one in sets.values()]),
        setup.train.group_names,
        setup.label_names,
        weights,
        probabilities=np.concatenate(chances) if len(chances) == len(sets) else None,
        is_cross_validated=setup.is_cross_validated,
    )


def confirm_sets(setup: Setup, sets: AnsweredSets) -> Confirmation:
    answers, limits = pooled(setup, sets), limits_to_check(setup)
    sources = dict.fromkeys(_ALWAYS_COUNTED, 0) | {
        name: len(one.rows) for name, one in sets.items()
    }
    of_parts = list(disagreements(answers, list(_parts(setup, sets, answers)), limits))
    found = confirm(evidence_of(answers), limits, sources, of_parts)
    if setup.is_cross_validated:
        found["more_labels_needed"] = more_labels_needed(evidence_of(answers), limits)
    return found


def _parts(setup: Setup, sets: AnsweredSets, answers: Answers) -> Iterator[Part]:
    """The rows that may come from another population. Splits that were drawn at random cannot."""

    def marked(name: str) -> Bools:
        own = [one.rows.marks.get(name, np.zeros(len(one.rows), bool)) for one in sets.values()]
        return np.concatenate(own)

    has_label = answers.labels != UNLABELLED
    found = {"labelled": has_label, "period": marked(IS_NEWEST)}
    if (~has_label & ~marked(IS_FROM_FILE)).any():  # Else the file's are just the unlabelled rows.
        found["file"] = marked(IS_FROM_FILE)
    if setup.has_given_split:
        found["test"] = np.concatenate([[s == "test"] * len(one.rows) for s, one in sets.items()])
    rows = [one.rows for one in sets.values()]
    for kind, flags in found.items():
        columns = partial(
            _shifted, rows, setup.row_format.columns, flags.astype(bool), answers.groups
        )
        yield Part(kind, flags.astype(bool), setup.newest_period * (kind == "period"), columns)


def _shifted(sets: Sequence[Rows], names: Sequence[str], flags: Bools, groups: Ints) -> list[str]:
    columns = {name: [row[name] for rows in sets for row in rows.features()] for name in names}
    return shifted_columns(columns, flags, groups)


def held_out_table(setup: Setup, sets: AnsweredSets) -> pa.Table:
    """A row of `--unlabelled` has no `row_id`."""
    answers = pooled(setup, sets)
    row_ids = np.concatenate([one.rows.row_ids for one in sets.values()])
    return pa.table(
        {
            "source": np.repeat(list(sets), [len(one.rows) for one in sets.values()]),
            "row_id": pa.array(row_ids, mask=row_ids < 0),
            "group": np.array(answers.group_names)[answers.groups],
            "label": pa.array(answers.labels, mask=answers.labels == UNLABELLED),
            "prediction": pa.array(answers.predictions, mask=answers.predictions == setup.shape[1]),
            "weight": answers.weights,
        }
    )
