"""What the shown columns give away besides their own values: the label, the group, or a person."""

import re
from collections.abc import Collection, Mapping, Sequence

import numpy as np
import polars as pl

from fairjudge.core.arrays import Floats, Ints
from fairjudge.core.fairness.metrics import auc
from fairjudge.documents import Proxy
from fairjudge.table.column import Column
from fairjudge.table.column_ranking import held_out_recall
from fairjudge.table.people import case_codes
from fairjudge.table.table import TEST, TRAIN, ColumnChoice, Records, TableFacts, split_of_role

_FEWEST_ROWS = 20
_GIVEAWAY = 0.92
_EMAIL = r"[\w.+-]+@[\w-]+\.[\w.-]*\p{L}{2}"
_PHONE = (
    r"(^|\s)\+\d[\d ()./-]{8,}\d"
    r"|(\(\d{3}\) ?|\b\d{3}[ .-])\d{3}[ .-]\d{4}\b"
    r"|^0\d{2,4}[ /]\d{3,4} ?\d{3,4}$"
)
_TITLED_NAME = r"\b(Mr|Mrs|Ms|Miss|Dr)\.? \p{Lu}\p{Ll}"
_BARE_NAME = r"^\p{Lu}[\p{L}'’-]+(,? \p{Lu}[\p{L}'’.-]*){1,2}$"
_PERSON = "first|last|full|given|family|middle|sur|user|customer|client|applicant|patient|employee"
_NAME_COLUMN = re.compile(rf"(({_PERSON})[ _.-]?)?name")
_PERSON_COLUMN = re.compile(
    "name|customer|client|applicant|patient|employee|person|contact|borrower"
)
_PHONE_COLUMN = re.compile(r"phone|mobile|(^|[^a-z])tel($|[^a-z])")
_MOST_ROWS = 2000
_FEWEST_IN_A_GROUP = 15
_MOST_VALUES = 20
# Of the way from chance to certainty: with two groups, a balanced accuracy of 70%.
_TELLING = 0.4


def column_warning(column: Column, values: Sequence[str], labels: Ints) -> str | None:
    """Warn of a giveaway or an identifier. `values` and `labels` are those of the training rows."""
    if len(values) < _FEWEST_ROWS:
        return None
    codes = np.unique(np.array(values, object), return_inverse=True)[1]
    if (
        max(_recall_from_value(codes, labels), _separation(column.numbers(values), labels))
        >= _GIVEAWAY
    ):
        return (
            f"The column {column.name} all but gives away the label. If it is not known when a "
            "prediction is made, leave it out with --drop."
        )
    if column.kind == "identifier":
        return (
            f"The column {column.name} looks like an identifier: nearly every row has its own value. "
            "It costs tokens and may name real people in the prompt. Leave it out with --drop."
        )
    return None


def _recall_from_value(coded: Ints, labels: Ints) -> float:
    """Balanced accuracy of guessing a row's label from the other rows with its value."""
    # Values seen once are pooled: a date given only on approved loans is a giveaway too.
    coded = np.where(np.bincount(coded)[coded] == 1, coded.max() + 1, coded)
    present, labels = np.unique(labels, return_inverse=True)
    if len(present) < 2:
        return 0
    counts = np.zeros((coded.max() + 1, len(present)))
    np.add.at(counts, (coded, labels), 1)
    others = counts[coded] - np.eye(len(present))[labels]
    right = others.argmax(axis=1) == labels
    return float(np.mean(np.bincount(labels, right) / np.bincount(labels)))


def _separation(numbers: Floats, labels: Ints) -> float:
    """Say how cleanly one threshold on a number parts two labels: 1 if perfectly, 0 at chance."""
    is_number = np.isfinite(numbers)
    if set(labels[is_number].tolist()) != {0, 1}:
        return 0
    area = auc(labels[is_number], np.stack([numbers[is_number]] * 2, axis=1))
    return float(abs(2 * area - 1) * is_number.mean())


def about_copies(copies: float) -> str:
    return (
        f"The rows repeat: a typical case is there {copies:.3g} times. It counts once, but its "
        "copies may lie in several splits. Remove the duplicates, or say who is who with --person."
    )


def personal_details_warning(name: str, cells: pl.Series) -> str | None:
    """It quotes no value, so that a redacted report can hold it."""
    values = cells.unique()
    name = name.lower()

    def most_match(pattern: str) -> bool:
        return bool(values.str.contains(pattern).sum() > len(values) / 2)

    kinds = {
        "names": values.str.contains(_TITLED_NAME).any()
        or (_NAME_COLUMN.fullmatch(name) and most_match(r"\p{L}"))
        or (
            _PERSON_COLUMN.search(name) and len(values) > len(cells) / 4 and most_match(_BARE_NAME)
        ),
        "e-mail addresses": values.str.contains(_EMAIL).any(),
        "phone numbers": values.str.contains(_PHONE).any()
        or (_PHONE_COLUMN.search(name) and most_match(r"(\d\D{0,2}){7}")),
    }
    details = [kind for kind, is_there in kinds.items() if is_there]
    if not details:
        return None
    return (
        f"The column {name} seems to hold {' and '.join(details)}, which would enter the prompt, the "
        "report and any server that runs the model. Leave it out with --drop."
    )


def find_proxies(records: Records, protected: Sequence[str], choice: ColumnChoice) -> list[Proxy]:
    """Find the shown columns that tell a protected one, the strongest first."""
    people = _each_person_once(records)
    sample = people.at(np.sort(np.random.default_rng(0).permutation(len(people))[:_MOST_ROWS]))
    others = {name: choice.columns[name] for name in choice.shown if name not in protected}
    proxies = []
    for name in protected:
        is_cut_into_ranges = records.cells[name].n_unique() > _MOST_VALUES
        groups = sample.rows["group"] if is_cut_into_ranges else sample.cells[name]
        proxies += _proxies_for(name, groups, sample, others)
    return sorted(proxies, key=lambda proxy: -proxy["balanced_accuracy"])


def find_personal_details(records: Records, shown: Sequence[str]) -> dict[str, str]:
    """Return a warning for each shown column that has some."""
    warnings = {name: personal_details_warning(name, records.cells[name]) for name in shown}
    return {name: warning for name, warning in warnings.items() if warning}


def find_leaks(labelled: Records, choice: ColumnChoice) -> list[str]:
    """Warn of columns that should not be shown, and of test rows that training rows repeat."""
    train = labelled.where(split_of_role() == TRAIN)
    people = _each_person_once(train)
    labels = people.rows["label"].to_numpy()
    warnings = [
        column_warning(choice.columns[name], people.cells[name].to_list(), labels)
        for name in choice.shown
    ]
    test = labelled.where(pl.col("role") == TEST)
    known = case_codes(train.cells[name] for name in choice.shown)
    if count := case_codes(test.cells[name] for name in choice.shown).is_in(known.implode()).sum():
        warnings.append(
            f"{count:,} of the {len(test):,} test rows are duplicates of a training row, as "
            "the model sees them. If they are the same cases, remove the repeats, or the test flatters."
        )
    return [warning for warning in warnings if warning]


def _each_person_once(records: Records) -> Records:
    """Among a person's rows, any column that tells people apart would seem to tell everything."""
    return records.where(pl.col("person").is_null() | pl.col("person").is_first_distinct())


def _proxies_for(
    protected: str, groups: pl.Series, sample: Records, others: Mapping[str, Column]
) -> list[Proxy]:
    _, codes, sizes = np.unique(groups.to_numpy(), return_inverse=True, return_counts=True)
    kept = np.flatnonzero(sizes[codes] >= _FEWEST_IN_A_GROUP)
    present, codes = np.unique(codes[kept], return_inverse=True)
    if len(present) < 2:
        return []
    chance = 1 / len(present)
    recalls = {
        name: held_out_recall(column, sample.cells[name].gather(kept).to_list(), codes)
        for name, column in others.items()
    }
    return [
        {"column": name, "protected": protected, "balanced_accuracy": recall}
        for name, recall in recalls.items()
        if recall >= chance + _TELLING * (1 - chance)
    ]


def disclosures(facts: TableFacts, read: Collection[str]) -> tuple[list[Proxy], list[str]]:
    """The proxies among the columns that are `read`, and the warnings about those columns."""
    proxies = [proxy for proxy in facts.proxies if proxy["column"] in read]
    warnings = [text for name, text in facts.personal_details.items() if name in read]
    warnings += [
        f"The column {proxy['column']} is a proxy for {proxy['protected']}: alone, it tells the group "
        f"with a balanced accuracy of {proxy['balanced_accuracy']:.0%}. --drop leaves it out."
        for proxy in proxies
    ]
    return proxies, warnings
