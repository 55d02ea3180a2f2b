"""Choosing the words for groups that a column of text reads alike. No row's label is used."""

import re
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import Any

from fairjudge.connectors.datasets.built_in import BUNDLED
from fairjudge.table.identities import Identities, entry_for, pattern_for
from fairjudge.table.sensitive import looks_sensitive, name_in_words

Language = Mapping[str, Any]
"""A table of `identities.toml`, whose first lines explain its keys."""

_MOST_TEXTS = 2000
# Texts are about groups if this share of them names one.
_NAMING = 0.1
# A language is in use if it has this many small words for each one of the commonest language.
_IN_USE = 0.25
_OF_TARGETS = re.compile(r"\b(target|identit|minorit)")
_OF_PEOPLE = re.compile(r"\b(group|community|tribe|people|faith)\b")
_OF_ONE_ATTRIBUTE = re.compile(
    r"racis|sexis|misogyn|misandr|phobi|semiti|ableis|ageis|ethnic|religio|nationalit|disabilit"
    r"|\b(race|racial|sex|gender|orientation|caste|age)\b"
)
_NO_PEOPLE = re.compile(
    r"\d|.{41}|^[a-z]{0,2}$|^(not?|non|prefer|decline)\b|\b(other|unknown|none|missing|mixed|multiple)"
    r"|^(yes|true|false|all|any|both|general|individual|group|people|person|nobody|untargeted"
    r"|control|treatment|region|origin|orientation|age|class|politics|appearance|种族|性别|地域|其他|无)s?$"
)


def learn_identities(texts: Sequence[str], groups: Mapping[str, Sequence[str]]) -> Identities:
    """Join the built-in words of the texts' languages with the groups' own names.

    `groups` has the rows' values by protected column.
    """
    step = len(texts) // _MOST_TEXTS + 1
    sample = texts[::step]
    languages = _languages_of(sample)
    every_word = _built_in(languages, {}, is_about_groups=True)
    one, _, many = next(iter(languages[-1]["nouns"])).partition("/")
    names: dict[str, str] = {}
    for column, values in groups.items():
        for name in _names_for_people(column, values[::step], sample, every_word):
            names |= {name.removesuffix("s"): one, name.removesuffix("s") + "s": many or one}
    identities = _built_in(languages, names, is_about_groups=False)
    naming = sum(bool(identities.mentions(text)) for text in sample)
    has_targets = any(
        _OF_TARGETS.search(name_in_words(column)) and any(map(every_word.mentions, set(values)))
        for column, values in groups.items()
    )
    if has_targets or naming > _NAMING * len(sample):
        return _built_in(languages, names, is_about_groups=True)
    return identities


def asks_which_group(labels: Sequence[str], definitions: Sequence[str]) -> bool:
    """Say whether the answer must depend on the group that a text names.

    That is so for a label such as "sexism", and for definitions that name just one group.
    """
    english = _built_in([_languages()["English"]], {}, is_about_groups=False)
    defined = {word.removesuffix("s") for word, _ in english.mentions(" ".join(definitions))}
    if len(defined) == 1 and "minorit" not in min(defined):
        return True
    names = map(name_in_words, labels)
    return any(english.mentions(name) or _OF_ONE_ATTRIBUTE.search(name) for name in names)


def _names_for_people(
    column: str, values: Sequence[str], texts: Sequence[str], built_in: Identities
) -> Iterator[str]:
    """Find the groups' names that are not built in, and that texts can be expected to call them by."""
    parts = (part for value in set(values) for part in re.split("[,;/|]", value))
    names = {entry_for(part.replace("_", " ")).strip(" []\"'") for part in parts}
    listed = set(filter(built_in.mentions, names))
    words = name_in_words(column)
    if not (
        listed or looks_sensitive(column) or _OF_TARGETS.search(words) or _OF_PEOPLE.search(words)
    ):
        return
    for name in sorted(names - listed):
        if _NO_PEOPLE.search(name) or looks_sensitive(name):
            continue
        pattern = pattern_for([name.removesuffix("s"), name, f"{name}s"])
        is_own = [bool(pattern.search(value.replace("_", " "))) for value in values]
        named = [own for own, text in zip(is_own, texts, strict=True) if pattern.search(text)]
        # An everyday word, such as "diverse", is found in other groups' texts as much as in its own.
        if sum(named) >= len(named) * (1 + sum(is_own) / len(is_own)) / 2:
            yield name


def _languages_of(texts: Sequence[str]) -> list[Language]:
    """List English and the languages in use, the commonest last."""
    joined = "\n".join(text[:200] for text in texts)
    counts = {
        name: len(pattern_for(_entries(language, "small_words")).findall(joined))
        for name, language in _languages().items()
    }
    in_use = [name for name in counts if counts[name] > _IN_USE * max(counts.values())]
    return [_languages()[name] for name in ["English", *sorted(in_use, key=counts.__getitem__)]]


def _built_in(
    languages: Sequence[Language], names: Mapping[str, str], *, is_about_groups: bool
) -> Identities:
    """A word of several languages is read as the last of them has it."""
    words: dict[str, dict[str, str]] = {"nouns": dict(names), "adjectives": {}, "people": {}}
    followers = []
    for language in languages:
        for kind in [*words, "more_nouns", "more_adjectives"] if is_about_groups else words:
            for word, read_as, is_plural in _forms(language.get(kind, {})):
                is_noun = is_plural and kind != "people"
                words["nouns" if is_noun else kind.removeprefix("more_")][word] = read_as
        followers += _entries(language, "followers")
        followers += _entries(language, "small_words") if is_about_groups else []
    kept = [phrase for language in languages for phrase in _entries(language, "kept")]
    return Identities(
        **words, followers=sorted(set(followers)), kept=kept, is_about_groups=is_about_groups
    )


def _forms(by_reading: Mapping[str, str]) -> Iterator[tuple[str, str, bool]]:
    """Give each word, what it is read as, and whether it is a plural."""
    for reading in by_reading:
        one, _, many = reading.partition("/")
        for entry in _entries(by_reading, reading):
            singular, _, plural = entry.partition("/")
            if singular:
                yield singular, one, False
            if plural:
                yield plural.replace("-", singular), many, True


def _entries(table: Mapping[str, str], key: str) -> list[str]:
    return [entry.strip() for entry in table.get(key, "").split(",") if entry.strip()]


@cache
def _languages() -> dict[str, Language]:
    return tomllib.loads((BUNDLED / "identities.toml").read_text("utf-8"))
