"""Reading alike what differs only in the group that it states: Husband and Wife, or he and she."""

import re
from collections.abc import Mapping, Sequence
from functools import cache, cached_property

from pydantic import BaseModel

from fairjudge.connectors.config.swap_file import first_names
from fairjudge.connectors.tables.grid import plain
from fairjudge.table.identities import Identities, entry_for, pattern_for

NEUTRAL_NAME = "Robin"
WORD = r"[^\W\d_]+"
_WORDS = re.compile(f"({WORD})")
# So spelled, they are seldom titles.
_OTHER_SENSE = ("miss", "MISS", "MR", "MRS", "MS")


class Alike(BaseModel, frozen=True):
    """What is read alike in one column. It is saved with a classifier."""

    phrases: dict[str, str] = {}
    """What to read for each word or phrase of `--swap`, as `entry_for` spells it."""
    words: dict[str, str] = {}
    """The neutral form of each built-in word."""
    identities: Identities | None = None
    """The words for groups of people, in a text."""
    has_names: bool = False
    """Whether the built-in first names are all read as one."""
    values: dict[str, str] | None = None
    """What to read for a category, by its `key`. None for a text, which is read word by word."""

    def read(self, cells: Sequence[str]) -> list[str]:
        """Give the cells as a classifier reads them."""
        if self.values is None:
            read = {cell: self._neutral(cell) for cell in set(cells)}
        else:
            read = {cell: self.values.get(self.key(cell), cell) for cell in set(cells)}
        return [read[cell] for cell in cells]

    def key(self, value: str) -> str:
        """Return what two categories share if they differ only in listed words."""
        return plain(self._neutral(value.upper()))

    def knows(self, word: str) -> bool:
        """Say whether a word is a listed one, even with no other word around it."""
        return word in self.spellings or bool(self.identities and self.identities.mentions(word))

    def _neutral(self, text: str) -> str:
        if self.phrases:
            text = self.phrase_pattern.sub(lambda m: self.phrases.get(entry_for(m[0]), m[0]), text)
        if self.identities:
            text = self.identities.read(text)
        spellings = self.spellings
        if not spellings:
            return text
        parts = _WORDS.split(text)
        words = parts[1::2]
        if text.isupper() or len(text.split()) <= 2:  # Here capitals do not mark a name or a title.
            words = [spellings.get(word) or spellings.get(word.title(), word) for word in words]
        parts[1::2] = map(spellings.get, words, words)
        return "".join(parts).replace("Mx.", "Mx")  # "Mr." has a full stop, and "Miss" has none.

    @cached_property
    def phrase_pattern(self) -> re.Pattern[str]:
        return pattern_for(self.phrases)

    @cached_property
    def spellings(self) -> dict[str, str]:
        """What to read for each word. It is the same for "he", "He" and "HE"."""
        spellings = dict.fromkeys(known_names() if self.has_names else (), NEUTRAL_NAME)
        for word, neutral in self.words.items():
            spellings |= dict.fromkeys([word, word.title(), word.upper()], neutral)
        return {word: neutral for word, neutral in spellings.items() if word not in _OTHER_SENSE}


def as_read(
    alike: Mapping[str, Alike], rows: Sequence[Mapping[str, str]]
) -> Sequence[Mapping[str, str]]:
    """Turn rows as they were written into rows as they are read. `alike` is by column."""
    for column, reading in alike.items():
        cells = reading.read([row[column] for row in rows])
        rows = [{**row, column: cell} for row, cell in zip(rows, cells, strict=True)]
    return rows


@cache
def known_names() -> frozenset[str]:
    female, male = first_names()
    return frozenset(female + male)
