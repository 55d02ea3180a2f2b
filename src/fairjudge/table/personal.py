"""Personal details: finding the columns that hold them, and masking them in the others."""

import re
from collections.abc import Collection, Iterable
from dataclasses import replace

import polars as pl

from fairjudge.connectors.config.swap_file import first_names
from fairjudge.table.column import is_blank
from fairjudge.table.sensitive import PERSON_WORDS, name_in_words
from fairjudge.table.table import Records, Table

_STREET = (
    "Street|St|Avenue|Ave|Road|Rd|Boulevard|Blvd|Lane|Ln|Drive|Court|Ct|Place|Way|Terrace|Close"
    "|Crescent|Square|Parkway|Highway|Circle"
)
_LOWER_CASE_STREET = "street|avenue|ave|boulevard|blvd|road|rd"
# In this order, so that a part of a long number is not taken for a short one. The group `cue` stays.
_MASKS = {
    "[email]": r"[\w.+%-]+@[\w-]+\.[\w.-]*\p{L}{2}",
    "[number]": (
        r"(?<cue>^|[^\w.])([3-6]\d{3}([ -]?\d{4}){3}|3\d{3}[ -]?\d{6}[ -]?\d{5})\b"
        r"|\b\d{3}[ -]\d{2}[ -]\d{4}\b|\b[A-Z]{2}\d{2} ?[A-Z\d]{4}( ?\d{4}){2,6}( ?\d{1,3})?\b"
        r"|\b(?i:ssn|social security( number)?)\W{1,3}(is )?\d{9}\b"
    ),
    "[phone]": (
        r"\B\+\d([ ().-]{0,2}\d){8,14}\b"
        r"|(\b1[ .-])?(\(\d{3}\) ?|\b\d{3}[ .-])\d{3}[ .-]\d{4}\b"
        r"|\b0[1-9]\d{1,3}[ /-]\d{3,4} ?\d{3,4}\b|\b0[1-9]([ .]\d\d){4}\b"
        r"|(?<cue>(?i:phone|\b(call|tel|mobile|cell|reach me|text me)\b|电话|手机)\D{0,12})"
        r"(\d{9,13}|\d{3}-\d{4}\b)"
    ),
    "[address]": (
        rf"\b\d{{1,5}}[A-Za-z]?,? ((\p{{Lu}}[\p{{L}}'.]*|\d+(st|nd|rd|th)) ){{1,3}}"
        rf"({_STREET}|{_STREET.upper()}|{_LOWER_CASE_STREET})\b"
        rf"|\b\d{{2,5}} [a-z]{{4,}} ({_LOWER_CASE_STREET})\b|\b(?i:p\.? ?o\.? box) \d+"
        r"|\b\p{Lu}[\p{L}-]+ ?((?i:stra(ß|ss)e|str\.)|weg|gasse|straat) \d+[a-z]?\b"
        r"|\b\d{1,4},? ([Rr]ue|avenue|boulevard)( de| la| du| des)* \p{Lu}[\p{L}-]+"
        r"|\b(Calle|Avenida|Rua|Via)( \p{L}+){1,3},? \d+\b"
    ),
    "[name]": r"(?<cue>(?i:\bmy name is|\bi am called) )\p{Lu}\p{Ll}[\w'’-]*( \p{Lu}[\w'’-]+){0,2}",
}
_PLAIN_NUMBER = re.compile(r"\W?\d[\d,]*(\.\d+)?\W?")
_MAY_NEED_A_MASK = re.compile(r"[\d@]| is | am ", re.IGNORECASE)

_ROLE = rf"{PERSON_WORDS}|agent|author|contact|doctor|guest|manager|reviewer|sender|tenant|who"
_PART = "first|last|full|given|family|middle|maiden|sur|fore|nick|vor|nach|f|l"
_NAME_HEADER = (
    rf"(^|\b({_ROLE}|{_PART})( s)? ?)names?$|^name of .*({_ROLE})$"
    r"|^((pr[eé])?nom|nombre|nome|apellidos?|姓名)$"
)
_PHONE_HEADER = r"phone|telefon|\b(mobile|cell|tel|fax|contact)( no| number)?$|电话|手机"
_ADDRESS_HEADER = r"add?ress|\baddr\b|street|stra(ß|ss)e|anschrift|direcci|地址"
_THING_HEADER = r"\b(brand|branch|city|company|county|employer|model|product|school|state|town)\b"
_FULL_NAME = r"^\p{Lu}[\p{L}'’.-]+(,? \p{Lu}[\p{L}'’.-]*){1,2}$"
# What a column holds, if its header matches the first pattern and most of its values the second.
_PERSONAL_COLUMNS = [
    ("phone numbers", _PHONE_HEADER, r"^\W*(\d[ ()./-]{0,2}){7,15}$"),
    ("phone numbers", "", r"^(\+\d{10,14}|0\d{9,10}|1?(2[1-9]|[3-9]\d)\d{8}|\d{3}-\d{4})$"),
    ("addresses", _ADDRESS_HEADER, r"\[address|\d.* \p{L}+ \p{L}|\p{L}{4} \d"),
    # A mask, with at most a name, a town or a postal code beside it.
    ("personal details", "", r"^([\p{Lu}\d][\w'’]*|\W)*\[[a-z]+\](\[\w+\]|[\p{Lu}\d][\w'’]*|\W)*$"),
    ("names", _NAME_HEADER, r"^[\p{L}'’.-]+(,? [\p{L}'’.-]+){0,3}$"),
    ("names", "", r"^(\p{Lu}\S*, )?(Mr|Mrs|Ms|Miss|Dr)\.?( [\p{Lu}(]\S*)+$"),
]
_MOST_VALUES = 1000
_MANY_VALUES = 20


def personal_details(name: str, cells: pl.Series) -> str | None:
    """Say which details a column is made of, if any. Free text that mentions some is not."""
    values = cells.filter(~is_blank(cells)).unique().sort()
    values = values.gather_every(len(values) // _MOST_VALUES + 1)
    header = name_in_words(name)
    masks = masked(values)
    for details, of_header, of_value in _PERSONAL_COLUMNS:
        if re.search(of_header, header) and masks.str.contains(of_value).sum() > len(values) / 2:
            return details
    return "names" if _are_names(header, values) else None


def _are_names(header: str, values: pl.Series) -> bool:
    """Judge by a list of first names. It lacks many, so a third of the values is much."""
    if re.search(_THING_HEADER, header):
        return False
    is_full_name = values.str.contains(_FULL_NAME)
    short = values.filter(is_full_name | values.str.contains(r"^\p{L}+(,? \p{L}+)?$"))
    words = short.str.to_titlecase().str.extract_all(r"\p{L}+")
    known = [name for of_a_sex in first_names() for name in of_a_sex]
    with_first_name = (words.list.set_intersection(known).list.len() > 0).sum()
    if is_full_name.sum() > max(_MANY_VALUES, len(values) / 2):
        return bool(re.search(rf"\b({_ROLE})$", header) or with_first_name > len(values) / 10)
    return with_first_name > max(2, len(values) / 3)


def masked(cells: pl.Series) -> pl.Series:
    """Put a word such as [email] for each detail by which a person could be found.

    All else stays byte for byte, and so does a cell that is only a number.
    """
    masks = masks_of(cells.drop_nulls().unique().to_list())
    return cells.replace(masks) if masks else cells


def masks_of(values: Iterable[str]) -> dict[str, str]:
    """Give the masked form of each value that has a detail to mask."""
    texts = [v for v in values if not _PLAIN_NUMBER.fullmatch(v) and _MAY_NEED_A_MASK.search(v)]
    if not texts:
        return {}
    masks = pl.Series(texts)
    for mask, pattern in _MASKS.items():
        masks = masks.str.replace_all(pattern, "${cue}" + mask)
    return {text: mask for text, mask in zip(texts, masks, strict=True) if mask != text}


def with_masks(records: Records, protected: Collection[str]) -> Records:
    """Mask the cells of all columns but the protected ones."""
    cells = {name: masked(cells) for name, cells in records.cells.items() if name not in protected}
    return Records(records.rows, records.cells | cells)


def only_what_is_read(table: Table, needed: Collection[str]) -> Table:
    """Mask a user's table, and keep only the columns that are shown, protected or `needed`."""
    facts = table.facts
    if not facts.is_own_table:
        return table
    kept = [name for name in facts.columns if name in {*facts.shown, *facts.protected, *needed}]
    columns = {name: facts.columns[name] for name in kept}
    for name in columns.keys() - facts.protected:
        spellings = masked(pl.Series(columns[name].spellings, dtype=pl.String))
        changes = {"spellings": spellings.unique(maintain_order=True).to_list(), "is_masked": True}
        columns[name] = columns[name].model_copy(update=changes)
    in_all_rows = [name for name in facts.unlabelled_columns if name in kept]
    facts = facts.model_copy(update={"columns": columns, "unlabelled_columns": in_all_rows})
    return replace(table, cells=with_masks(table.only(kept), facts.protected).cells, facts=facts)
