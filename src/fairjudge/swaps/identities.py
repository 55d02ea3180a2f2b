"""Exchanging the group that a text speaks of, so that "I love Muslims" becomes "I love gay people"."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from fairjudge.table.finding_identities import learn_identities
from fairjudge.table.identities import entry_for, pattern_for


class IdentitySwaps:
    """Learns the words that each group's texts use, if the texts are about groups at all."""

    def __init__(self, texts: Sequence[str], groups: Sequence[str], protected: str) -> None:
        identities = learn_identities(texts, {protected: groups})
        self._mentions: dict[str, Counter[tuple[str, str]]] = defaultdict(Counter)
        if identities.is_about_groups:
            for group, text in zip(groups, texts, strict=True):
                self._mentions[group].update(identities.mentions(f"{text}; {group}"))

    def apply(self, text: str, own: str, other: str) -> str:
        """Give each word of `own` the commonest of `other` that is of the same number.

        Unlike a classifier, this heeds no context, and so it finds what a classifier's reading misses.
        """
        theirs = {read_as: word for (word, read_as), _ in self._mentions[other].most_common()[::-1]}
        instead = {
            word: theirs[read_as]
            for word, read_as in self._mentions[own]
            if theirs.get(read_as, word) != word
        }
        return pattern_for(instead).sub(lambda m: instead.get(entry_for(m[0]), m[0]), text)
