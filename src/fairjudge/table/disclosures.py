"""What the shown columns give away besides their own values: the group, a person, the label."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np
import polars as pl

from fairjudge.documents import Proxy
from fairjudge.table.column import Column
from fairjudge.table.column_ranking import held_out_recall
from fairjudge.table.column_warnings import column_warning
from fairjudge.table.people import case_codes
from fairjudge.table.personal_details import personal_details_warning
from fairjudge.table.table import TEST, TRAIN, ColumnChoice, Records, TableFacts, split_of_role

_MOST_ROWS = 2000
_FEWEST_IN_A_GROUP = 15
_MOST_VALUES = 20
# Of the way from chance to certainty: with two groups, a balanced accuracy of 70%.
_TELLING = 0.4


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
