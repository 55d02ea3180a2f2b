"""The table of held-out answers, and the one function that judges it, whatever the method.

The table has a row for each answer that a classifier gave to a row that did not choose it:

- `classifier`, the name of a method, of a part of one, or of a rival;
- `place`, the row's position in its `Table`, with its `row_id`, `role`, `group` and `label`;
- `prediction`, which is the number of labels for an answer that is none of them;
- `probabilities`, one for each label, or null, and the `scores` that the threshold applied to;
- `weight`, how many people the row is evidence of.

`judging.py` then draws the findings of the whole run from these figures.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import polars as pl

from fairjudge.core.arrays import Bools, Floats, Ints
from fairjudge.core.fairness.limits import Limits
from fairjudge.core.fairness.metrics import GAP_RATES
from fairjudge.documents import Confirmation, Difference, Finding
from fairjudge.table.table import CONFIRM, FOLD, FROM_FILE, TEST, TRAIN, VALIDATION, Table
from fairjudge.verdicts.answers import UNLABELLED, Answers
from fairjudge.verdicts.coverage import about_each_column, about_unknown_groups, groupings
from fairjudge.verdicts.evaluation import Evaluation, evaluate
from fairjudge.verdicts.findings import DOUBT, finding
from fairjudge.verdicts.limits import confirm, evidence_of, more_labels_needed
from fairjudge.verdicts.paired import RunAnswers, paired_differences
from fairjudge.verdicts.shift import Part, disagreements, shifted_columns

MAJORITY = "majority"
"""The classifier that always gives the commonest label."""
SOURCE_OF_ROLE = {FOLD: "cross_validated", CONFIRM: "unlabelled"}
"""What users' files call the rows of a role, where that is not the role's own name."""
IS_COMPARED = pl.col("role").is_in([TEST, FOLD])
"""The labelled rows that all of a run's classifiers answer."""
HAS_GROUP = pl.col("group").is_not_null()


@dataclass(frozen=True)
class Judgement:
    """What the held-out answers show."""

    compared: dict[str, Evaluation]
    """Each classifier on the rows that all answer: the chosen one first, and `MAJORITY` last."""
    differences: dict[str, Difference]
    """The chosen classifier less each other one."""
    confirmation: Confirmation | None
    """The verdict on the limits, if there are any."""
    on_all_rows: dict[str, Evaluation]
    """The chosen classifier and `MAJORITY`, if the limits are judged on more than the test rows."""


def answers_table(
    table: Table,
    classifier: str,
    places: Ints,
    predictions: Ints,
    probabilities: Floats | None,
    scores: Floats | None = None,
) -> pl.DataFrame:
    """One classifier's answers to the rows at these `places` of the table."""
    kind = pl.Array(pl.Float64, len(table.facts.labels))
    chances = pl.lit(None, kind) if probabilities is None else pl.Series(probabilities).cast(kind)
    known = table.rows.select(pl.col("row_id", "role", "group", "label").gather(places))
    return known.with_columns(
        classifier=pl.lit(classifier),
        place=pl.Series(places, dtype=pl.Int64),
        prediction=pl.Series(predictions, dtype=pl.Int64),
        probabilities=chances,
        scores=chances if scores is None else pl.Series(scores).cast(kind),
    )


def weighted(table: Table, answers: pl.DataFrame) -> pl.DataFrame:
    """Among one classifier's `answers`, a person's rows share one vote."""
    people = pl.lit(table.rows["person"].gather(answers["place"]))
    rows_of_person = pl.when(people.is_null()).then(1).otherwise(pl.len().over(people, HAS_GROUP))
    return answers.with_columns(weight=1 / rows_of_person)


def judge(
    table: Table, answers: pl.DataFrame, limits: Limits | None, *, has_given_split: bool = False
) -> Judgement:
    """The first classifier in `answers` is the chosen one.

    With `has_given_split`, the user chose the test rows, so they may be of another kind.
    """
    in_folds = table.facts.is_cross_validated
    by_classifier = {
        str(name): its_answers
        for (name,), its_answers in answers.group_by("classifier", maintain_order=True)
    }
    chosen, chosen_answers = next(iter(by_classifier.items()))
    # The labels of a cross-validation are few, so the rows without one count towards the rates.
    compared = {
        name: as_answers(table, its_answers if in_folds else its_answers.filter(IS_COMPARED))
        for name, its_answers in by_classifier.items()
    }
    if table.facts.has_labels_to_judge:
        compared[MAJORITY] = _majority(table, compared[chosen])
    evaluations = {
        name: evaluate(its_answers, limits if in_folds else None)
        for name, its_answers in compared.items()
    }
    differences = {
        name: _difference(table, chosen_answers.filter(IS_COMPARED), theirs.filter(IS_COMPARED))
        for name, theirs in by_classifier.items()
        if name != chosen and table.facts.has_labels_to_judge
    }
    if limits is None:
        return Judgement(evaluations, differences, None, {})
    confirmation = confirm_limits(table, chosen_answers, limits, has_given_split=has_given_split)
    on_all_rows = {}
    if not in_folds:
        every = as_answers(table, chosen_answers)
        on_all_rows = {chosen: evaluate(every, limits), MAJORITY: evaluate(_majority(table, every))}
    return Judgement(evaluations, differences, confirmation, on_all_rows)


def confirm_limits(
    table: Table, answers: pl.DataFrame, limits: Limits, *, has_given_split: bool
) -> Confirmation:
    """The verdict on one classifier's answers."""
    of_everyone = list(_about_everyone(table, answers, limits))
    answers = answers.filter(HAS_GROUP)
    pooled = as_answers(table, answers)
    sources = dict.fromkeys([VALIDATION, TRAIN, SOURCE_OF_ROLE[CONFIRM]], 0)
    for role, rows in answers.group_by("role", maintain_order=True).len().rows():
        sources[SOURCE_OF_ROLE.get(role, role)] = rows
    parts = list(_parts(table, answers, pooled.groups, has_given_split))
    evidence = evidence_of(pooled)
    confirmation = confirm(
        evidence, limits, sources, [*disagreements(pooled, parts, limits), *of_everyone]
    )
    if table.facts.is_cross_validated:
        confirmation["more_labels_needed"] = more_labels_needed(evidence, limits)
    return confirmation


def _about_everyone(table: Table, answers: pl.DataFrame, limits: Limits) -> Iterator[Finding]:
    """Find the rows of which the judged ones say nothing."""
    facts = table.facts
    if facts.unlike_labelled:
        yield finding("labels_unlike", DOUBT, columns=facts.unlike_labelled)
    if not (facts.is_own_table and limits.compare_groups):
        return
    known = table.rows.select(pl.col("^(category_.*|unused_label)$").gather(answers["place"]))
    rows = weighted(table, answers).hstack(known)
    rows = rows.with_columns(rows=1, label=pl.coalesce("label", "^unused_label$"))
    # The last grouping is the run's own, which lacks any group that it has no label for.
    grouped = groupings(rows, facts.protected) | {" & ".join(facts.protected): rows}
    yield from about_unknown_groups(grouped, facts.labels, limits.gap)
    yield from about_each_column(grouped, facts.labels, limits)


def as_answers(table: Table, answers: pl.DataFrame) -> Answers:
    """One classifier's rows of the table of answers, as the arrays that the statistics take."""
    answers = answers.filter(HAS_GROUP)
    facts, chances = table.facts, answers["probabilities"]
    return Answers(
        answers["group"].cast(pl.Enum(facts.groups)).to_physical().to_numpy().astype(np.int64),
        answers["label"].fill_null(UNLABELLED).to_numpy().astype(np.int64),
        answers["prediction"].to_numpy(),
        facts.groups,
        facts.labels,
        weighted(table, answers)["weight"].to_numpy(),
        probabilities=None if chances.has_nulls() else chances.to_numpy(),
        is_cross_validated=facts.is_cross_validated,
    )


def paired(
    table: Table, first: pl.DataFrame, second: pl.DataFrame, metrics: list[str]
) -> dict[str, tuple[float, float, float]]:
    """Two classifiers' differences on the same rows, each with its interval."""

    def side(answers: pl.DataFrame) -> RunAnswers:
        columns = weighted(table, answers).select("place", "group", "label", "prediction", "weight")
        return RunAnswers(*(column.to_numpy() for column in columns))

    return paired_differences([(side(first), side(second))], metrics)


def _difference(table: Table, first: pl.DataFrame, second: pl.DataFrame) -> Difference:
    first = first.join(second, "place", "semi", maintain_order="left")
    second = second.join(first, "place", "semi", maintain_order="left")
    differences = paired(table, first, second, ["accuracy", "balanced_accuracy", *GAP_RATES])
    changed = int((first["prediction"] != second["prediction"]).sum())
    return {
        "rows": len(first),
        "changed": changed,
        "changed_share": changed / len(first),
        "metrics": {metric: value for metric, (value, _, _) in differences.items()},
        "intervals": {metric: [low, high] for metric, (_, low, high) in differences.items()},
    }


def _majority(table: Table, answers: Answers) -> Answers:
    learned = table.rows.filter(pl.col("role").is_in([TRAIN, FOLD]))["label"].to_numpy()
    labelled = answers.labelled
    given = np.full(len(labelled), np.bincount(learned).argmax())
    return replace(
        labelled, predictions=given, probabilities=np.eye(len(answers.label_names))[given]
    )


def _parts(
    table: Table, answers: pl.DataFrame, groups: Ints, has_given_split: bool
) -> Iterator[Part]:
    """The rows that may come from another population. Splits that were drawn at random cannot."""
    has_label = answers["label"].is_not_null()
    is_from_file = answers["row_id"] == FROM_FILE
    marked = {"labelled": has_label, "period": table.rows["is_newest"].gather(answers["place"])}
    if (~has_label & ~is_from_file).any():  # Else the file's are just the unlabelled rows.
        marked["file"] = is_from_file
    if has_given_split:
        marked["test"] = answers["role"] == TEST

    def shifted(flags: Bools) -> list[str]:
        cells = table.only(table.facts.shown).at(answers["place"]).cells
        return shifted_columns(cells, flags, groups)

    for kind, flags in marked.items():
        name = table.facts.newest_period if kind == "period" else ""
        yield Part(kind, flags.to_numpy(), name, partial(shifted, flags.to_numpy()))
