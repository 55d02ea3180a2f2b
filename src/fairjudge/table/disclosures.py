"""What columns give away besides their own values: the label or the group."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np
import polars as pl
from scipy.special import bdtr

from fairjudge.connectors.config.swap_file import SwapTable
from fairjudge.core.arrays import Ints
from fairjudge.documents import Proxy
from fairjudge.table.alike import Alike
from fairjudge.table.column import Column, is_blank
from fairjudge.table.column_ranking import held_out_recall
from fairjudge.table.counterparts import learn_alike, list_alike
from fairjudge.table.finding_identities import asks_which_group
from fairjudge.table.table import (
    TEST,
    ColumnChoice,
    Records,
    Table,
    TableFacts,
)

_MOST_ROWS = 2000
_FEWEST_IN_A_GROUP = 15
_MOST_VALUES = 20
# Of the way from chance to certainty: with two groups, a balanced accuracy of 70%.
_TELLING = 0.4
# A column all but decides if it leaves this share of the errors of giving everyone one answer.
_ERRORS_LEFT = 0.1
_MOST_ROWS_TO_DECIDE = 10_000
# How often a strong but honest column errs, by what it is judged on. Luck with it must not count.
_HONEST_ERRORS = {"blanks": 0.25, "values": 0.12, "threshold": 0.07}
_LUCK = 0.01


def deciding_the_label(labelled: Records, columns: Mapping[str, Column]) -> list[str]:
    """Find those of `columns` that all but decide every labelled row."""
    sample = _sample_of_people(labelled, _MOST_ROWS_TO_DECIDE)
    labels = sample.rows["label"].to_numpy()
    return [
        name for name, column in columns.items() if _decides(column, sample.cells[name], [labels])
    ]


def stating_a_group(
    records: Records, protected: Sequence[str], columns: Mapping[str, Column]
) -> dict[str, str]:
    """Find those of `columns` that all but say who is in some group, each with its protected column."""
    sample = _sample_of_people(records, _MOST_ROWS)
    stated = {}
    for attribute in protected:
        groups = _groups_by(attribute, records, sample)
        commonest = (
            groups.alias("group").value_counts().sort("count", "group")["group"][-_MOST_VALUES:]
        )
        members = [(groups == group).to_numpy().astype(np.int64) for group in commonest]
        for name, column in columns.items():
            if _decides(column, sample.cells[name], members):
                stated[name] = attribute
    return stated


def _decides(column: Column, cells: pl.Series, targets: Sequence[Ints]) -> bool:
    """Say whether its blanks, its values or a threshold on it tell one of `targets`, beyond luck."""
    is_empty = is_blank(cells).to_numpy()
    codes = cells.rank("dense").to_numpy().astype(np.int64)
    # Rare values are pooled: a date that is given only on approved loans tells the label too.
    fewest = len(cells) / _MOST_VALUES if column.parser else 2
    codes[np.bincount(codes)[codes] < fewest] = 0
    ranks = np.unique(column.numbers(cells), return_inverse=True)[1]
    for target in targets:
        errors = {"blanks": _errors_by_value(is_empty.astype(np.int64), target)}
        if column.kind != "text":
            errors["values"] = _errors_by_value(codes, target)
        if column.parser:
            errors["threshold"] = _errors_by_threshold(ranks, target, bool(is_empty.any()))
        in_minority = len(target) - np.bincount(target).max()
        # Many rows of one class say little about a rare other.
        trials = min(len(target), 4 * in_minority)
        for way, count in errors.items():
            is_rare = count <= _ERRORS_LEFT * in_minority
            if is_rare and bdtr(count, trials, _HONEST_ERRORS[way]) < _LUCK:
                return True
    return False


def _errors_by_value(codes: Ints, target: Ints) -> int:
    """Count the errors of guessing each row's class from the other rows with its code."""
    counts = np.zeros((codes.max() + 1, target.max() + 1))
    np.add.at(counts, (codes, target), 1)
    others = counts[codes] - np.eye(target.max() + 1)[target]
    return int(np.sum(others.argmax(axis=1) != target))


def _errors_by_threshold(ranks: Ints, target: Ints, has_blanks: bool) -> int:
    """Count the errors of giving each class one range of `ranks`. Blanks rank last, and apart."""
    counts = np.zeros((ranks.max() + 1, target.max() + 1))
    np.add.at(counts, (ranks, target), 1)
    right_in_blanks = counts[-1].max() if has_blanks else 0
    counts = counts[:-1] if has_blanks else counts
    mean_ranks = np.arange(len(counts)) @ counts / np.maximum(counts.sum(axis=0), 1)
    # For each rank, the most rows below it that the classes so far can get right.
    right = np.zeros(len(counts) + 1)
    for rows in counts.T[np.argsort(mean_ranks)]:
        below = np.append(0, rows.cumsum())
        right = below + np.maximum.accumulate(right - below)
    return int(len(target) - right[-1] - right_in_blanks)


def with_alike(table: Table, swaps: SwapTable) -> Table:
    """Learn what to read alike in the shown columns, from all rows with a group but the test rows."""
    facts = table.facts
    known = table.where(pl.col("role").ne_missing(TEST) & pl.col("group").is_not_null())
    sample = _sample_of_people(known, _MOST_ROWS_TO_DECIDE)
    groups = {name: _groups_by(name, known, sample).to_list() for name in facts.protected}
    sentences = [sentence for wordings in facts.definitions for sentence in wordings]
    keeps = asks_which_group([facts.label_column, *facts.labels], sentences)
    alike = {}
    listed = []
    for name in (name for name in facts.shown if name not in facts.protected):
        cells = sample.cells[name].to_list()
        if learned := learn_alike(
            facts.columns[name], cells, groups, swaps, keeps_identities=keeps
        ):
            alike[name] = learned
            listed += list_alike(name, learned, cells)
    return replace(table, facts=facts.model_copy(update={"alike": alike, "read_alike": listed}))


def find_proxies(
    records: Records, protected: Sequence[str], choice: ColumnChoice, alike: Mapping[str, Alike]
) -> list[Proxy]:
    """Find the shown columns that tell a protected one as they are read, the strongest first."""
    sample = _sample_of_people(records, _MOST_ROWS)
    read = {name: pl.Series(alike[name].read(sample.cells[name].to_list())) for name in alike}
    sample = Records(sample.rows, sample.cells | read)
    others = {name: choice.columns[name] for name in choice.shown if name not in protected}
    proxies = []
    for name in protected:
        proxies += _proxies_for(name, _groups_by(name, records, sample), sample, others)
    return sorted(proxies, key=lambda proxy: -proxy["balanced_accuracy"])


def _sample_of_people(records: Records, most: int) -> Records:
    """Among a person's rows, any column that tells people apart would seem to tell everything."""
    people = records.where(pl.col("person").is_null() | pl.col("person").is_first_distinct())
    return people.at(np.sort(np.random.default_rng(0).permutation(len(people))[:most]))


def _groups_by(protected: str, records: Records, sample: Records) -> pl.Series:
    is_cut_into_ranges = records.cells[protected].n_unique() > _MOST_VALUES
    return sample.rows["group"] if is_cut_into_ranges else sample.cells[protected]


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
    warnings = [
        f"The column {proxy['column']} is a proxy for {proxy['protected']}: alone, it tells the group "
        f"with a balanced accuracy of {proxy['balanced_accuracy']:.0%}. --drop leaves it out."
        for proxy in proxies
    ]
    return proxies, warnings
