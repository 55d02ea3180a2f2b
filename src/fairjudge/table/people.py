"""Whom each row is about. A person or a repeated case is evidence once, however many rows it has."""

import hashlib
import re
from collections.abc import Iterable

import numpy as np
import polars as pl

from fairjudge.connectors.tables.grid import Grid
from fairjudge.core.arrays import Ints
from fairjudge.errors import InputError
from fairjudge.settings.data import TableSettings
from fairjudge.table.grouping import Spelled, present
from fairjudge.table.spelling import code_key, distinct

# From this many rows for a typical case on, they are taken for copies.
_MANY_COPIES = 1.5
_HASH_BYTES = 7
FEWEST_PEOPLE = 20
LARGEST_SHARE = 0.1
_MEASUREMENT = r"^-?\d*\.\d*[1-9]\d*$"
_WHO = "person|customer|client|applicant|candidate|patient|employee|user|member|account|borrower"
_NAMES_A_PERSON = re.compile(
    rf"(^|[^a-z])(p?id|uuid|ssn|e-?mail|({_WHO})[ _.-]?(id|no|nr|number|key|ref|name)?)$"
)


def find_person(
    grid: Grid, spelled: Spelled, outcomes: pl.Series, settings: TableSettings, roles: list[str]
) -> str | None:
    """Return the column of `--person`, or else a guess that is added to the warnings.

    `outcomes` are the labels or the answers, and `roles` the columns that have another meaning.
    """
    taken = {*roles, *spelled.protected}
    if settings.named_person:
        if (column := grid.find(settings.named_person, "--person")) in taken:
            raise InputError(f"--person names {column}, which another flag names too. Check it.")
        return column
    names = [] if settings.person else [name for name in spelled.columns if name not in taken]
    for name in sorted(names, key=lambda name: not looks_like_a_person(name)):
        cells = present(spelled.columns[name], settings)
        if _repeats_people(name, cells, spelled.groups, outcomes):
            people = len(distinct(cells))
            spelled.warnings.append(
                f"The rows repeat: {name} looks like a person's id, and each of its "
                f"{people:,} values is there {cells.count() / people:.3g} "
                f"times on average. Each counts as one person. Confirm that with --person {name}, "
                "or give --person none."
            )
            return name
    return None


def looks_like_a_person(name: str) -> bool:
    return bool(_NAMES_A_PERSON.search(name))


def _repeats_people(name: str, cells: pl.Series, groups: pl.Series, outcomes: pl.Series) -> bool:
    """Rows with one value share their group. Unless the name says it, they must share more.

    An age also fixes an age band, and a first name a sex, but neither fixes the outcome.
    """
    sizes = cells.drop_nulls().unique_counts()
    if len(sizes) < FEWEST_PEOPLE or sizes.to_numpy().max() > LARGEST_SHARE * cells.count():
        return False
    if cells.str.contains(_MEASUREMENT).any() and not looks_like_a_person(name):
        return False
    rows = pl.DataFrame({"id": cells, "group": groups, "outcome": outcomes}).drop_nulls("id")
    if mean_copies(rows["id"]) < (1.05 if looks_like_a_person(name) else _MANY_COPIES):
        return False
    if not agree_within(rows, "group"):
        return False
    has_pairs = rows.drop_nulls("outcome")["id"].is_duplicated().any()
    return looks_like_a_person(name) or (has_pairs and agree_within(rows, "outcome"))


def agree_within(rows: pl.DataFrame, column: str) -> bool:
    """Whether `rows` with one `id` differ in their `group`, or `outcome`, far less than by chance."""
    differing = _disagreement(rows, column, ["id"])
    if column == "group":
        return differing <= 0.1 * _disagreement(rows, column, [])
    return differing <= 0.4 * _disagreement(rows, column, ["group"])


def _disagreement(rows: pl.DataFrame, column: str, among: list[str]) -> float:
    """Of the pairs of rows that are alike in `among`, return the share that differ in `column`."""
    rows = rows.drop_nulls(column).with_columns(all=0)

    def pairs(names: list[str]) -> float:
        sizes = rows.group_by("all", *names).len()["len"].cast(pl.Float64)
        return float((sizes * (sizes - 1)).sum())

    return 1 - pairs([*among, column]) / alike if (alike := pairs(among)) else 0.0


def mean_copies(cases: pl.Series) -> float:
    """Average over the rows how many are alike. This is Kish's design effect."""
    counts = cases.unique_counts().cast(pl.Float64)
    return float((counts**2).sum()) / max(len(cases), 1)


def person_numbers(ids: pl.Series, first_stranger: int = 0) -> Ints:
    """Hash each id, alike in any file. A row without one gets a negative number of its own."""

    def number(value: str) -> int:
        key = code_key(value).encode()
        return int.from_bytes(hashlib.blake2b(key, digest_size=_HASH_BYTES).digest())

    numbers = {value: number(value) for value in distinct(ids)}
    known = ids.replace_strict(numbers, default=None, return_dtype=pl.Int64).fill_null(-1)
    return np.where(known >= 0, known, -1 - first_stranger - np.arange(len(ids)))


def splits_of(people: Ints, test_share: float, validation_share: float) -> pl.Series:
    """Split by nothing but the id, which holds as the table grows. A row without one gets null."""
    ends = np.array([0, test_share, test_share + validation_share]) * 256**_HASH_BYTES
    names = pl.Series([None, "test", "validation", "train"], dtype=pl.String)
    return names.gather(np.searchsorted(ends, people, side="right"))


def case_codes(columns: Iterable[pl.Series]) -> pl.Series:
    """Give equal numbers to rows that are alike in all of `columns`."""
    return pl.DataFrame({str(place): cells for place, cells in enumerate(columns)}).hash_rows()
