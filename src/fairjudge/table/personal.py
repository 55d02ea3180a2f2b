"""Personal details: finding the columns that hold them, and masking them in the others."""

import re
from collections.abc import Collection
from dataclasses import replace

import polars as pl

from fairjudge.connectors.config.swap_file import first_names
from fairjudge.table.column import Column, is_blank
from fairjudge.table.sensitive import PERSON_WORDS, name_in_words
from fairjudge.table.table import Records, Table

_STREET = (
    "Street|St|Avenue|Ave|Road|Rd|Boulevard|Blvd|Lane|Ln|Drive|Court|Ct|Place|Way|Terrace|Close"
    "|Crescent|Square|Parkway|Highway|Circle"
)
_LOWER_CASE_STREET = "street|avenue|ave|boulevard|blvd"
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
}
_PLAIN_NUMBER = r"^\W?\d[\d,]*(\.\d+)?\W?$"

_ROLE = rf"{PERSON_WORDS}|agent|author|contact|doctor|guest|manager|reviewer|sender|tenant|who"
_NAME_COLUMN = re.compile(
    rf"(({_ROLE})( s)? ?)?((first|last|full|given|family|middle|maiden|legal|sur|fore|nick|f|l) ?)?"
    r"names?|(vor|nach)name|(pr[eé])?nom|nombre|nome|apellidos?|姓名"
)
_THING_COLUMN = re.compile(
    r"\b(brand|branch|city|company|county|employer|model|product|school|state|store|town|type)\b"
)
_PHONE_COLUMN = re.compile(
    r"phone|telefon|\b(mobile|cell|tel|fax|contact)( no| number)?$|电话|手机"
)
_ADDRESS_COLUMN = re.compile(r"add?ress|\baddr\b|street|stra(ß|ss)e|anschrift|direcci|地址")
_TITLED_NAME = r"^(\p{Lu}\S*, )?(Mr|Mrs|Ms|Miss|Dr)\.?( [\p{Lu}(]\S*)+$"
_FULL_NAME = r"^\p{Lu}[\p{L}'’.-]+(,? \p{Lu}[\p{L}'’.-]*){1,2}$"
_FEW_WORDS = r"^[\p{L}'’.-]+(,? [\p{L}'’.-]+){0,3}$"
# What may stand beside a detail in a cell that is no free text: a name, a town or a postal code.
_NO_SENTENCE = r"^(\[\w+\]|[\p{Lu}\d][\w'’]*|\W)+$"
_MOST_VALUES = 1000
_MANY_VALUES = 20


def personal_details(column: Column, cells: pl.Series) -> str | None:
    """Say which details the column is made of, if any. Free text that mentions some is not."""
    values = cells.filter(~is_blank(cells)).unique().sort()
    values = values.gather_every(len(values) // _MOST_VALUES + 1)
    header = name_in_words(column.name)

    def are_most(is_so: pl.Series) -> bool:
        return bool(is_so.sum() > len(values) / 2)

    phone_number = r"^\W*(\d[ ()./-]{0,2}){7,15}$"
    if _PHONE_COLUMN.search(header) and are_most(values.str.contains(phone_number)):
        return "phone numbers"
    if column.kind in ("number", "date"):
        return None
    if _ADDRESS_COLUMN.search(header) and are_most(
        values.str.contains(r"\d.*\p{L}{2}|\p{L}{4} \d")
    ):
        return "addresses"
    masks = masked(values)
    if are_most((masks != values) & masks.str.contains(_NO_SENTENCE)):
        return "personal details"
    if _NAME_COLUMN.fullmatch(header) and are_most(values.str.contains(_FEW_WORDS)):
        return "names"
    if _THING_COLUMN.search(header):
        return None
    is_full_name = values.str.contains(_FULL_NAME)
    if (
        re.search(rf"\b({_ROLE})$", header)
        and len(values) >= _MANY_VALUES
        and are_most(is_full_name)
    ):
        return "names"
    # The list lacks many first names, so a third of the values is much.
    words = values.str.to_titlecase().str.extract_all(r"\p{L}+")
    known = [name for of_a_sex in first_names() for name in of_a_sex]
    has_first_name = words.list.set_intersection(known).list.len() > 0
    has_shape = is_full_name | values.str.contains(r"^\p{L}+(,? \p{L}+)?$")
    is_name = (has_first_name & has_shape) | values.str.contains(_TITLED_NAME)
    return "names" if is_name.sum() > max(2, len(values) / 3) else None


def masked(cells: pl.Series) -> pl.Series:
    """Put a word such as [email] for each address, phone number, and number of a card or a person.

    All else stays byte for byte, and so does a cell that is only a number.
    """
    values = cells.unique()
    values = values.filter(values.str.contains(r"[\d@]") & ~values.str.contains(_PLAIN_NUMBER))
    masks = values
    for mask, pattern in _MASKS.items():
        masks = masks.str.replace_all(pattern, "${cue}" + mask)
    return cells.replace(values, masks) if (masks != values).any() else cells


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
        changes = {"spellings": spellings.unique(maintain_order=True).to_list()}
        columns[name] = columns[name].model_copy(update=changes)
    in_all_rows = [name for name in facts.unlabelled_columns if name in kept]
    facts = facts.model_copy(update={"columns": columns, "unlabelled_columns": in_all_rows})
    return replace(table, cells=with_masks(table.only(kept), facts.protected).cells, facts=facts)
