"""Finding what states the group in a table's columns, and so is to be read alike. No label is used."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, combinations

from scipy.special import bdtr

from fairjudge.connectors.config.swap_file import SwapTable, words_of_sex
from fairjudge.connectors.tables.grid import plain
from fairjudge.documents import ReadAlike
from fairjudge.table.alike import NEUTRAL_NAME, WORD, Alike, known_names
from fairjudge.table.column import Column
from fairjudge.table.finding_identities import learn_identities
from fairjudge.table.identities import entry_for
from fairjudge.table.sensitive import is_sex

# A value is a group's own if others have it in one row and this share of its rows, at most.
_MISCODED = 0.03
# They must also have it at most this often in proportion to their number, and not by luck.
_IN_PROPORTION = 0.15
_LUCK = 0.01
_FEWEST_ROWS = 3
# As shares of a group: the least for one own value, and for all those of some group together.
_COMMON = 1 / 20
_COMMON_TOGETHER = 1 / 5
# Two values, on a line each, that differ only in their last few letters.
_ONE_STEM = re.compile(r"(.{3,})[^\W\d_]{0,4}\n\1[^\W\d_]{0,4}")
_MOST_LISTED = 20
_MANY_VALUES = 20


def counterparts(
    cells: Sequence[str], groups: Sequence[str], column: Column, *, of_sex: bool
) -> list[list[str]]:
    """Find the sets of values that say the same thing, each of another group.

    For sex, these are values that differ in a listed word (Husband, Wife), and groups' own values
    that differ in their ending (Kellner, Kellnerin). The remaining own values make one set, if they
    are common. So a job that few have, or that a few of another group have too, is in no set.
    """
    owners = own_values(cells, groups)
    sets = []
    if of_sex and not column.parser:
        sets = _sharing_a_key(Alike(words=_neutral_words()), cells)
        sets += _sharing_a_stem(_without(owners, sets))
    sizes = Counter(groups)
    counts = Counter(cells)
    shares: dict[str, dict[str, float]] = defaultdict(dict)
    for value, group in _without(owners, sets).items():
        if counts[value] >= _COMMON * sizes[group]:
            shares[group][value] = counts[value] / sizes[group]
    is_common = any(sum(own.values()) >= _COMMON_TOGETHER for own in shares.values())
    # Several numbers of one group are the end of a scale, such as shoe sizes, and no codes.
    is_scale = column.parser and any(len(own) > 1 for own in shares.values())
    # Birthplaces that only a few small groups have are no forms of one thing.
    is_widespread = len(shares) > 1 and sum(sizes[group] for group in shares) > len(cells) / 2
    if is_common and is_widespread and not is_scale:
        sets.append([value for own in shares.values() for value in own])
    return sets


def own_values(cells: Sequence[str], groups: Sequence[str]) -> dict[str, str]:
    """Find the values that only one group has, but for a few miscoded rows. Give each its group."""
    sizes = Counter(groups)
    counts = Counter(cells)
    owners = {}
    for (value, group), own in Counter(zip(cells, groups, strict=True)).items():
        others = counts[value] - own
        share_of_others = 1 - sizes[group] / len(cells)
        if (
            own >= _FEWEST_ROWS
            and others <= 1 + _MISCODED * counts[value]
            and others * (1 - share_of_others) <= _IN_PROPORTION * own * share_of_others
            and bdtr(others, counts[value], share_of_others) < _LUCK
        ):
            owners[value] = group
    return owners


def _without(owners: Mapping[str, str], sets: Iterable[list[str]]) -> dict[str, str]:
    taken = {value for values in sets for value in values}
    return {value: group for value, group in owners.items() if value not in taken}


def _sharing_a_key(alike: Alike, cells: Iterable[str]) -> list[list[str]]:
    by_key = defaultdict(list)
    for value in dict.fromkeys(cells):
        by_key[alike.key(value)].append(value)
    return [values for values in by_key.values() if len(set(map(plain, values))) > 1]


def _sharing_a_stem(owners: Mapping[str, str]) -> list[list[str]]:
    return [
        [first, second]
        for first, second in combinations(owners, 2)
        if owners[first] != owners[second] and _ONE_STEM.fullmatch(f"{first}\n{second}")
    ]


def _neutral_words() -> dict[str, str]:
    return {word: neutral for *forms, neutral in words_of_sex() for word in forms}


def _joined(sets: Iterable[Iterable[str]]) -> list[set[str]]:
    """Join the sets that share a member."""
    joined: list[set[str]] = []
    for members in map(set, sets):
        touched = [other for other in joined if other & members]
        joined = [other for other in joined if other not in touched] + [members.union(*touched)]
    return joined


def has_first_names(column: Column, cells: Sequence[str]) -> bool:
    """In a column of towns or cars, the odd Charlotte or Megane is no person."""
    named = sum(not known_names().isdisjoint(re.findall(WORD, cell.title())) for cell in cells)
    return column.is_prose or named > len(cells) / 4


def learn_alike(
    column: Column,
    cells: Sequence[str],
    groups: Mapping[str, Sequence[str]],
    swaps: SwapTable,
    *,
    keeps_identities: bool = False,
) -> Alike | None:
    """Learn what to read alike in a column. `groups` has the rows' values by protected column."""
    sexes = {name for name, values in groups.items() if is_sex(name, set(values))}
    alike = Alike()
    sets = []
    if not column.parser:
        is_text = column.kind == "text"
        # A few categories such as Austin and Charlotte are no names. If they are, the rows show it.
        may_have_names = bool(sexes) and (is_text or len(set(cells)) > _MANY_VALUES)
        has_names = may_have_names and has_first_names(column, cells)
        identities = learn_identities(cells, groups) if is_text and not keeps_identities else None
        has_words_of_sex = sexes or (identities and identities.is_about_groups)
        words = _neutral_words() if has_words_of_sex else {}
        alike = Alike(words=words, identities=identities, has_names=has_names)
        alike = alike.model_copy(update={"phrases": _phrases(swaps, alike)})
        if is_text or has_names:
            return alike if words or identities or alike.phrases else None
        # A listed word with no counterpart in these rows may have one in a new row.
        sets = [[value] for value in set(cells) if _listed_words(alike, value.title())]
        sets += _sharing_a_key(alike, cells)
    for name, of_rows in groups.items():
        sets += counterparts(cells, of_rows, column, of_sex=name in sexes)
    values: dict[str, str] = {}
    for members in _joined(sets):
        read_as = min(members) if column.parser else " or ".join(sorted(members))
        values |= dict.fromkeys(map(alike.key, sorted(members)), read_as)
    return alike.model_copy(update={"values": dict(sorted(values.items()))}) if values else None


def _phrases(swaps: SwapTable, built_in: Alike) -> dict[str, str]:
    """Read each set of the user's words as one of them: if possible, one that is built in too."""
    phrases = {}
    # A group's name may be one letter, which has other senses.
    for words in _joined([word for word in line if word and word[1:]] for line in swaps.lines):
        known = set(filter(built_in.knows, words))
        for word in sorted(words):
            phrases[entry_for(word)] = min(known or words)
    return phrases


def _listed_words(alike: Alike, text: str) -> list[str]:
    phrases = alike.phrase_pattern.findall(text) if alike.phrases else []
    return phrases + [word for word in re.findall(WORD, text) if word in alike.spellings]


def list_alike(column: str, alike: Alike, cells: Sequence[str]) -> list[ReadAlike]:
    """List what these cells have that is read alike, the commonest first. No name is listed."""
    found: dict[str, Counter[str]] = defaultdict(Counter)
    if alike.values is not None:
        for value, read_as in zip(cells, alike.read(cells), strict=True):
            found[read_as][value] += 1
    else:
        if alike.identities:
            for word, read_as in chain.from_iterable(map(alike.identities.mentions, cells)):
                found[read_as][word] += 1
            cells = list(map(alike.identities.read, cells))
        words = Counter(word for cell in cells for word in _listed_words(alike, cell))
        for word, count in words.items():
            [read_as] = alike.read([word.lower()])
            if read_as == NEUTRAL_NAME:
                found["one name"]["first names"] += count
            elif entry_for(word) in alike.phrases and read_as[0].isupper():
                found["one of each pair"]["the capitalised words of --swap"] += count
            else:
                found[read_as][word.lower()] += count
    changed = [read_as for read_as, values in found.items() if set(values) != {read_as}]
    commonest = sorted(changed, key=lambda read_as: (-found[read_as].total(), read_as))
    most = _MOST_LISTED if alike.values is None else None
    return [
        {"column": column, "values": sorted(dict(found[word].most_common(most))), "read_as": word}
        for word in commonest[:most]
    ]
