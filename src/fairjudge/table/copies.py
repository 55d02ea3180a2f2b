"""Find the rows that are copies of one case, though no id says so.

In a table of a few coarse columns, different people read alike too. But that happens among rows of
common values, whereas copies also repeat the rows that are too unusual to meet by chance.
"""

from collections.abc import Collection, Iterator

import numpy as np
import polars as pl

from fairjudge.core.arrays import Bools, Floats, Ints
from fairjudge.table.people import FEWEST_PEOPLE, LARGEST_SHARE, agree_within, person_numbers
from fairjudge.table.row_texts import Columns

# From this many rows for a case on, a table is taken to repeat its rows, or its texts.
_MANY_COPIES = 1.25
_MANY_NEAR_COPIES = 1.5
_MANY_TEXTS = 1.05
# How many rows like it a row may expect by chance: if its copies share their group and their
# outcome, if they share only the outcome, and if nothing else speaks for them.
_UNUSUAL, _RARE, _UNMISTAKABLE = 0.05, 0.01, 1e-5
_TWINS_OF_A_LONE_VALUE = 0.05
_MOST_DIFFERENCES = 4
_MOST_COLUMNS_TRIED = 20
_MOST_SAMPLED = 20_000
_LONGEST_ID = 40
_WORD = r"[\p{Han}\p{Thai}]|[^\s\p{Han}\p{Thai}]+"
_FEWEST_WORDS = 7


def find_copies(
    columns: Columns,
    protected: Collection[str],
    groups: pl.Series,
    outcomes: pl.Series,
    warnings: list[str],
) -> pl.Series:
    """Give the copies of each case one person's number, and every other row null.

    `outcomes` are the labels or the answers, with null where a row has none.
    """
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    count = len(groups)
    facts = {name: cells for name, cells in columns.items() if name not in protected}
    known = pl.DataFrame({"group": _codes(groups), "outcome": outcomes})
    links = [*_shared_texts(facts, known), *_shared_values(facts, known)]
    if not links:
        return pl.repeat(None, count, dtype=pl.Int64, eager=True)
    rows, others = np.hstack(links)
    cases = connected_components(coo_array((np.ones(len(rows)), (rows, others)), (count, count)))[1]
    warnings.append(
        f"The rows repeat: these {count:,} are copies or near copies of {cases.max() + 1:,} cases. "
        "Each counts as one person. Say who is who with --person, or give --person none."
    )
    # A case is named by its content, so that its split does not depend on the order of the rows.
    cells = [pl.lit(columns[name]).fill_null("") for name in sorted(columns)]
    content = pl.select(content=pl.concat_str(cells, separator="\x1f"), case=cases)
    name = pl.when(pl.len().over("case") > 1).then(pl.col("content").min().over("case"))
    numbers = pl.Series(person_numbers(content.select(name).to_series()))
    return numbers.set(numbers < 0, None)


def _shared_texts(facts: Columns, known: pl.DataFrame) -> Iterator[Ints]:
    """Link the rows that share a free text, whatever their labels, as several raters' rows do."""
    long_texts = [cells for cells in facts.values() if _holds_sentences(cells)]
    if not long_texts:
        return
    texts = max(long_texts, key=pl.Series.n_unique).str.to_lowercase().str.replace_all(r"\W", "")
    keys = _codes(texts)
    is_boilerplate = np.bincount(keys)[keys] > LARGEST_SHARE * len(keys)
    is_long = (texts.str.len_bytes() > 2 * _FEWEST_WORDS).fill_null(False).to_numpy()
    is_telling = is_long & ~is_boilerplate
    if _repeat(keys, is_telling, known, _MANY_TEXTS):
        yield _links(keys, is_telling)


def _holds_sentences(cells: pl.Series) -> bool:
    texts = cells.drop_nulls().head(2000).unique()
    is_long = texts.str.count_matches(_WORD) >= _FEWEST_WORDS
    return bool(is_long.sum() >= max(FEWEST_PEOPLE, len(texts) / 2))


def _shared_values(facts: Columns, known: pl.DataFrame) -> Iterator[Ints]:
    """Link the rows that agree in all columns, and then those that agree in all but a few.

    Each round tries to do without one more column, and goes on without the one that matters most.
    """
    codes = [_codes(cells) for cells in facts.values() if not _is_running_id(cells)]
    codes = [column for column in codes if column.any() and not _states_group(column, known)]
    codes.sort(key=lambda column: -column.max())
    if not codes:
        return
    hashes = [pl.Series(column).hash(seed).to_numpy() for seed, column in enumerate(codes)]
    whole = np.sum(hashes, axis=0)
    links = list(_copies_in(pl.Series(whole), codes, known, is_exact=True))
    yield from links
    left = np.arange(len(whole))
    for _ in range(min(len(codes) // 2, _MOST_DIFFERENCES)):
        # Only the first row of each case goes on, so that each round needs evidence of its own.
        is_first = np.ones(len(left), bool)
        for rows, firsts in links:
            is_first[rows[rows != firsts]] = False
        left = left[is_first]
        codes = [column[is_first] for column in codes]
        known = known.filter(is_first)
        views = [pl.Series((whole - part)[left]) for part in hashes[:_MOST_COLUMNS_TRIED]]
        links = []
        for place, ids in enumerate(views):
            links += _copies_in(ids, codes[:place] + codes[place + 1 :], known)
        yield from (left[link] for link in links)
        most_varied = int(np.argmin([ids.n_unique() for ids in views]))
        whole = whole - hashes.pop(most_varied)
        del codes[most_varied]


def _is_running_id(cells: pl.Series) -> bool:
    """A running number or a time stamp would make every copy look new."""
    is_fraction = cells.cast(pl.Float64, strict=False) % 1 > 0
    is_short = cells.str.len_bytes() <= _LONGEST_ID
    return cells.n_unique() >= 0.95 * len(cells) and is_short.all() and not is_fraction.any()


def _states_group(codes: Ints, known: pl.DataFrame) -> bool:
    """Rows that agree in such a column as a title share their group, without being copies."""
    rows = known.with_columns(id=codes).head(_MOST_SAMPLED)
    return bool(codes.max() < FEWEST_PEOPLE and agree_within(rows, "group"))


def _copies_in(
    ids: pl.Series, codes: list[Ints], known: pl.DataFrame, *, is_exact: bool = False
) -> Iterator[Ints]:
    """Link the rows of one group that have equal `ids`, if the unusual ones repeat too.

    `ids` are equal for rows that agree in the columns of `codes`.
    """
    rows = known.with_columns(id=ids)
    sample = rows.filter(ids % (1 + len(ids) // _MOST_SAMPLED) == 0)
    shares_group = sample["id"].is_duplicated().any() and agree_within(sample, "group")
    if not (shares_group or is_exact):
        return
    keys = _codes(ids + known["group"].hash())
    allowed = _UNMISTAKABLE
    if keys.max() >= FEWEST_PEOPLE and agree_within(rows.with_columns(id=keys), "outcome"):
        allowed = _UNUSUAL if shares_group else _RARE
    twins = _twins_by_chance(keys, [*codes, known["group"].to_numpy()])
    is_unusual = twins[keys] < allowed
    # Columns that go together make the commoner rows meet, so of near copies the rarer must too.
    is_rarer = is_unusual & (twins[keys] <= np.median(twins))
    do_rarer_repeat = _repeat(keys, is_rarer, known, _MANY_NEAR_COPIES)
    if is_exact and _repeat(keys, is_unusual, known, _MANY_COPIES):
        yield _links(keys, np.ones(len(keys), bool))
    elif do_rarer_repeat and agree_within(rows.filter(is_rarer), "group"):
        yield _links(keys, (twins < allowed * np.bincount(keys))[keys])


def _twins_by_chance(keys: Ints, codes: list[Ints]) -> Floats:
    """Say for each case how many others would read like it, if the columns were independent."""
    first = np.unique(keys, return_index=True)[1]
    twins = np.full(len(first), float(len(first)))
    for column in codes:
        others = np.bincount(column[first])[column[first]] - 1
        twins *= np.maximum(others, _TWINS_OF_A_LONE_VALUE) / len(first)
    return twins


def _repeat(keys: Ints, among: Bools, known: pl.DataFrame, least: float) -> bool:
    """Whether these rows have so many to a key. A few labelled rows are not to be outnumbered."""
    sets = (keys[among], keys[among & known["outcome"].is_not_null().to_numpy()])
    return any(len(rows) >= max(least * len(np.unique(rows)), FEWEST_PEOPLE) for rows in sets)


def _links(keys: Ints, among: Bools) -> Ints:
    """(2, links): each of these rows, and the first row that has its key."""
    rows = np.flatnonzero(among)
    return np.stack([rows, np.unique(keys, return_index=True)[1][keys[rows]]])


def _codes(cells: pl.Series) -> Ints:
    """Number the different values from 0 up. Null counts as one of them."""
    return cells.hash().rank("dense").to_numpy().astype(np.int64) - 1
