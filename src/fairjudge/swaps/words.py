"""Exchanging the words of a text that tell a person's group. The built-in ones are English, for sex."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property

from fairjudge.connectors.config.swap_file import words_of_sex
from fairjudge.table.alike import WORD

_TITLES = {"Mr": "Ms", "Ms": "Mr", "Mrs": "Mr", "Miss": "Mr"}
# Before a surname or in a place's name, a first name tells nothing.
_BEFORE_A_SURNAME = {*_TITLES, "Dr", "Prof"}
_BEFORE_A_PLACE = {"San", "Santa", "St", "Saint", "New", "Fort", "Port", "Lake", "Mount"}
# After "her" or "his", these show that no noun follows.
_NO_NOUN = re.compile(
    r"\s*($|[^\w\s\"'“(]|(a|an|the|to|for|in|on|at|as|by|of|and|or|but|with|from|that|this|if|when"
    r"|because|about|after|before|into|up|out|off|again|highly|well|is|was)\b)",
    re.IGNORECASE,
)


@cache
def _opposites() -> dict[str, str]:
    """Pair each built-in word with the other sex's. A word's first line counts."""
    opposites: dict[str, str] = {}
    for female, male, _ in words_of_sex():
        if female.title() not in _TITLES:
            opposites.setdefault(female, male)
            opposites.setdefault(male, female)
    return opposites


def name_pairs(female: Sequence[str], male: Sequence[str]) -> dict[str, str]:
    """Each first name with one of the other sex that is about as common."""
    sides = ((female, male), (male, female)) if female and male else ()
    return {
        name: others[rank % len(others)]
        for names, others in sides
        for rank, name in enumerate(names)
    }


@dataclass(frozen=True)
class WordSwaps:
    given: Mapping[str, str] = field(default_factory=dict)
    """A user's words and phrases, by their lower case. They come first."""
    of_sex: bool = False
    """Whether pronouns, titles and nouns such as "wife" change."""
    names: Mapping[str, str] = field(default_factory=dict)

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        phrases = map(re.escape, sorted(self.given, key=len, reverse=True))
        return re.compile(rf"(?<!\w)({'|'.join([*phrases, WORD])})(?!\w)", re.IGNORECASE)

    def apply(self, text: str) -> str:
        return self._pattern.sub(lambda match: _cased_as(match[0], self._other(match)), text)

    def names_in(self, text: str) -> list[str]:
        return [match[0].title() for match in re.finditer(WORD, text) if self._is_first_name(match)]

    def _other(self, match: re.Match[str]) -> str:
        word, text = match[0], match.string
        if (lower := word.lower()) in self.given:
            return self.given[lower]
        if self._is_first_name(match):
            return self.names[word.title()]
        if not self.of_sex:
            return word
        if word in _TITLES or (text.isupper() and word.title() in _TITLES and word != "MS"):
            return _TITLES[word.title()]
        if lower in ("her", "his"):
            stands_alone = _NO_NOUN.match(text, match.end())
            return {"her": ("his", "him"), "his": ("her", "hers")}[lower][bool(stands_alone)]
        return _opposites().get(lower, word)

    def _is_first_name(self, match: re.Match[str]) -> bool:
        word, text = match[0], match.string
        # In a cell of a word or two, capitals tell nothing.
        if word.title() not in self.names or not (word.istitle() or len(text.split()) <= 2):
            return False
        before = re.search(rf"({WORD})\.? $", text[max(match.start() - 30, 0) : match.start()])
        if not before:
            return True
        previous, is_followed = before[1].title(), re.match(r" [A-Z]", text[match.end() :])
        if previous in _BEFORE_A_SURNAME:
            return bool(is_followed)
        ends_sentence = "." in before[0] and previous != "St"
        is_name = previous in self.names and (before[1].istitle() or not word.istitle())
        return ends_sentence or not (is_name or previous in _BEFORE_A_PLACE)


def _cased_as(word: str, other: str) -> str:
    if other == word:
        return word
    if word.isupper() and len(word) > 1:
        return other.upper()
    if word.islower():
        return other.lower()
    return other[:1].upper() + other[1:] if word[:1].isupper() else other
