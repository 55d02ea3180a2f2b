"""A column's points in SQL.

The values that a classifier knows are put through the code of `predict`, and the query looks up
what they earned. It reads any other value only if it is sure to read it as `predict` would.
"""

import re
import sys
from collections import defaultdict
from dataclasses import replace
from itertools import compress, product

import numpy as np
from sqlglot import exp

from fairjudge.connectors.tables.grid import Grid, as_cells
from fairjudge.core.arrays import Floats
from fairjudge.export.building import Query, Sql, case, extract, sql
from fairjudge.export.parsers import number_in
from fairjudge.model.features import Categories, Number, Steps
from fairjudge.model.file import SavedClassifier
from fairjudge.table.alike import WORD, Alike
from fairjudge.table.column import BLANK_WORDS, EMPTY, FAULTS, Column, spelling_key
from fairjudge.table.new_rows import NewRows
from fairjudge.table.spelling import code_key

# Characters that normalising leaves alone, and whose lower case does not depend on their place.
PLAIN_CHARACTERS = "!-~£€À-įıĴ-ľŁ-ňŊ-žȘ-țΆΈ-ΡΤ-ώЀ-џ\u05d0-\u05ea\u0621-\u064aぁ-ゖァ-ー一-鿿가-힣"
_TYPOGRAPHY = dict(zip("‘’“”–—", "''\"\"--", strict=True))
_TRIMMED = "NULLIF(TRIM(CAST($1 AS TEXT), ' ' || CHR(9) || CHR(10) || CHR(13) || CHR(160)), '')"


def points_of(
    query: Query, saved: SavedClassifier, encoding: Categories | Number | Steps, weights: Floats
) -> tuple[list[Sql], Sql]:
    """Give a cell's points for each label, NULL if it gets no answer, and whether it is empty."""
    column = saved.columns[encoding.column]
    alike = saved.alike.get(column.name, Alike(values={}))
    codes = saved.reading.words.get(column.name, {})
    known = [*column.spellings, *(encoding.values if isinstance(encoding, Categories) else ())]
    exact = list(dict.fromkeys([EMPTY, *BLANK_WORDS, *known]))
    keys = _keys(column, known, alike) | {code_key(code): code for code in codes}
    exact += [f"{one}.0" for one in keys if re.fullmatch(r"-\d+", one)]  # As a DOUBLE is spelled.
    text = query.let(sql(f"COALESCE({_TRIMMED}, $2)", exp.column(column.name, quoted=True), EMPTY))
    key = _key_in(query, text, list(keys), not (codes or alike.values)) if keys else text
    respelled = [(key.eq(one), value) for one, value in keys.items()]
    value = query.let(case([(text.isin(*exact), text), *respelled]))

    values = list(dict.fromkeys([*exact, *keys.values()]))
    reader = NewRows("", saved.reading, [column.name], {column.name: column})
    spelled, oddities = reader.coded(Grid("", [column.name], [as_cells(values)]))
    cells = spelled[column.name].to_list()
    is_empty = np.isin(cells, list(column.empty_words))
    faults = [rows for oddity, rows in oddities.items() if oddity.endswith(FAULTS)]
    is_fault = np.any([is_empty & bool(column.parser and not column.blanks), *faults], axis=0)
    earned = encoding.weigh(
        alike.read(np.where(is_empty, column.own_blank, cells).tolist()), weights
    )

    if isinstance(encoding, Categories):
        is_unseen = ~(key if column.spellings else text).rlike(_doubtful(column, known))
        others = [case([(is_unseen, 0)])] * weights.shape[1]
    else:
        number = number_in(query, text, column)
        if merged := alike.values:
            pairs = zip(
                column.numbers(list(merged)), column.numbers([*merged.values()]), strict=True
            )
            number = query.let(case([(number.eq(old), new) for old, new in pairs], number))
        others = [_points_of_number(number, encoding, own) for own in weights.T]
    by_label = []
    for points, other in zip(np.where(is_fault, np.array(None), earned.T), others, strict=True):
        earning = defaultdict(list)
        for one, own in zip(values, points, strict=True):
            earning[own].append(one)
        looked_up = case([(value.isin(*ones), own) for own, ones in earning.items()], other)
        by_label.append(query.let(sql("CAST($1 AS DOUBLE)", looked_up)))
    return by_label, value.isin(*compress(values, is_empty))


def _keys(column: Column, known: list[str], alike: Alike) -> dict[str, str]:
    """For each key by which `predict` knows a new spelling, give a value that is read the same."""
    keys: dict[str, str] = {}
    forms: dict[str, list[str]] = defaultdict(list)
    for word, neutral in alike.words.items():
        forms[neutral.lower()] += [word, f"{word}."]
    if not column.parser:
        for neutral in alike.values or ():  # A table with Wife makes Husband known.
            choices = product(*([part, *forms[part]] for part in re.split(f"({WORD})", neutral)))
            keys |= {value: value for value in map("".join, choices) if alike.key(value) == neutral}
    if (
        column.number and not column.parser
    ):  # A column of numbers drops the zeros of 02100 and 4.50.
        bare = [re.sub(r"[^\d.-]", "", value) for value in known]
        numbers = [one.rstrip("0").rstrip(".") if "." in one else one for one in bare]
        keys |= {spelling_key(number): number for number in numbers if number}
    words = list(compress(column.spellings, np.isnan(column.numbers(column.spellings))))
    return keys | {spelling_key(word): word for word in reversed(words)}


def _key_in(query: Query, text: Sql, keys: list[str], ignores_typography: bool) -> Sql:
    """Do as `spelling_key`. LOWER would depend on the database's locale."""
    letters = sorted(set("".join(keys)) - {"σ"})
    plain = {c.upper(): c for c in letters if c.upper() != c == c.upper().lower()} | {"\xa0": " "}
    plain |= _TYPOGRAPHY if ignores_typography else {}
    template = "REGEXP_REPLACE(TRANSLATE($1, $2, $3), '  +', ' ', 'g')"
    key = query.let(sql(template, text, "".join(plain), "".join(plain.values())))
    if not any(re.fullmatch(r"-?\d+", one) for one in keys):
        return key
    return query.let(sql("COALESCE($1, $2)", extract(key, r"^0*([0-9]+)(?:\.0+)?$"), key))


def _doubtful(column: Column, known: list[str]) -> str:
    """Give the pattern of the texts that may be a known value, though they have another key."""
    patterns = [f"[^ {PLAIN_CHARACTERS}]", "  ", r"^[+-][0-9]+\.0+$"]
    if column.number or column.date:
        patterns.append("[0-9].*[^0-9]|[^0-9].*[0-9]")
    if any(value.startswith(("[", "{")) for value in known):  # A database writes lists otherwise.
        patterns.append(r'^\{|^\[[^"]')
    if any(re.search(r"\[[a-z]+\]", value) for value in known):  # A mask, such as [phone].
        patterns.append("[0-9@]| [iI][sS] | [aA][mM] ")
    return "|".join(patterns)


def _points_of_number(number: Sql, encoding: Number | Steps, weights: Floats) -> Sql:
    if isinstance(encoding, Number):
        return (number - encoding.mean) * float(weights[0] / encoding.scale)
    ends = [*encoding.edges, sys.float_info.max]
    points = replace(encoding, parser=None).weigh([str(end) for end in ends], weights[:, None])
    return case(zip((number <= end for end in ends), points[:, 0], strict=True))
