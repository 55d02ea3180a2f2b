"""Words for groups of people in a text, such as "Muslims" or "a gay man", and what they are read as."""

import re
from collections.abc import Collection, Iterable
from functools import cached_property
from itertools import groupby

from pydantic import BaseModel

from fairjudge.table.words import WORD_EDGE

_MOST_ADJECTIVES = 3
_ONLY_LETTERS = bytes(code if chr(code).isalpha() else ord(" ") for code in range(256))


class Identities(BaseModel, frozen=True):
    """The words that are read alike in one column. All are spelled as `entry_for` gives them."""

    nouns: dict[str, str] = {}
    """What to read for each word that means people wherever it stands."""
    adjectives: dict[str, str] = {}
    """The same for words with other senses. They count only before `people` or `followers`."""
    people: dict[str, str] = {}
    """The same for words that add nothing after one of those, as in "gay people"."""
    followers: list[str] = []
    kept: list[str] = []
    """Phrases that only look like a listed word, such as "years old"."""
    is_about_groups: bool = False
    """Whether the texts are. Then an adjective that ends a clause counts too, as in "I am black"."""

    def read(self, text: str) -> str:
        """Put one word in the place of each mention of a group."""
        return self._pattern.sub(self._reading, text) if self._may_mention(text) else text

    def mentions(self, text: str) -> list[tuple[str, str]]:
        """List each mention of a group, with what it is read as."""
        matches = self._pattern.finditer(text) if self._may_mention(text) else ()
        return [(entry_for(m["mention"]), self._word_for(m)) for m in matches if m["mention"]]

    def _may_mention(self, text: str) -> bool:
        """Rule out most English texts, many times faster than the pattern would."""
        return not (text.isascii() and self._longest_words.isdisjoint(_ascii_words(text)))

    @cached_property
    def _longest_words(self) -> set[bytes]:
        entries = filter(str.isascii, [*self.nouns, *self.adjectives])
        return {max(_ascii_words(entry), key=len, default=b"") for entry in entries}

    def _reading(self, match: re.Match[str]) -> str:
        if not match["mention"]:
            return match[0]
        word = self._word_for(match)
        article = match["article"] or ""
        # In other languages, "an" is no article.
        return (f"{article[0]} " if article and word == "minority" else article) + word

    def _word_for(self, match: re.Match[str]) -> str:
        """The last word decides, since it shows whether one person is meant or many."""
        for kind, words in (("person", self.people), ("noun", self.nouns)):
            if match[kind]:
                return words.get(entry_for(match[kind]), match["mention"])
        return self.adjectives.get(entry_for(match["adjective"]), match["mention"])

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        listed = _any_of([*self.nouns, *self.adjectives])
        context = f" {_any_of([*self.people, *self.followers])}"
        if self.is_about_groups:
            context += r"|\s*$|[^\w\s-]|\s+[^\w\s]"
        return re.compile(
            rf"(?=\w){WORD_EDGE}(?:{_any_of(self.kept)}|(?P<article>an? )?"
            f"(?P<mention>(?:{listed}[ -]?){{0,{_MOST_ADJECTIVES}}}"
            f"(?:(?P<noun>{_any_of(self.nouns)})|(?P<adjective>{_any_of(self.adjectives)})(?={context}))"
            f"(?: (?P<person>{_any_of(self.people)}))?))",
            re.IGNORECASE,
        )


def _ascii_words(text: str) -> list[bytes]:
    return text.encode().lower().translate(_ONLY_LETTERS).split()


def entry_for(phrase: str) -> str:
    """Spell "African-American" and "african american" alike."""
    return phrase.lower().replace("-", " ").replace("’", "'")


def pattern_for(entries: Collection[str]) -> re.Pattern[str]:
    """Make a pattern that finds these entries as whole words, and prefers the longest."""
    return re.compile(WORD_EDGE + _any_of(entries), re.IGNORECASE)


def _any_of(entries: Collection[str]) -> str:
    return _branches(sorted(set(entries))) + WORD_EDGE if entries else "(?!)"


def _branches(entries: Iterable[str]) -> str:
    """Entries that begin alike share a branch, which is many times faster than trying each."""
    branches = []
    for letter, same in groupby(entries, lambda entry: entry[:1]):
        spelled = {" ": "[ -]", "'": "['’]"}.get(letter, re.escape(letter))
        branches.append(letter and spelled + _branches(entry[1:] for entry in same))
    return branches[0] if len(branches) == 1 else f"(?:{'|'.join(reversed(branches))})"
