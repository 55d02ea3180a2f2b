"""The words that state a group: those of a user's `--swap` file, and the built-in ones for sex."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from fairjudge.connectors.datasets.built_in import BUNDLED
from fairjudge.connectors.sources.snapshots import local_copy
from fairjudge.connectors.tables.grid import plain
from fairjudge.connectors.tables.reader import read_table
from fairjudge.errors import InputError

_UNNAMED = ("word", "other word")


@dataclass(frozen=True)
class SwapTable:
    """Each line has words that stand for each other."""

    lines: tuple[tuple[str | None, ...], ...] = ()
    groups: tuple[str, ...] = ()
    """The plain name of each column's group. Without them, the pairs hold for any two groups."""

    def words(self, own: str, other: str) -> dict[str, str]:
        """What to put for what, when a row of `own` is turned into one of `other`."""
        places = [0, 1]
        if self.groups:
            if not {plain(own), plain(other)} <= set(self.groups):
                return {}
            places = [self.groups.index(plain(name)) for name in (own, other)]
        pairs = [(a, b) for line in self.lines if (a := line[places[0]]) and (b := line[places[1]])]
        # A word's first line counts, and going forth counts before going back.
        both_ways = [*pairs, *((b, a) for a, b in pairs)]
        return {word.lower(): instead for word, instead in reversed(both_ways)}


def read_swaps(path: Path | None, groups: Collection[str]) -> SwapTable:
    """`groups` are all the names that its first line may have."""
    if path is None:
        return SwapTable()
    known = {plain(name) for name in groups}
    # With names for two columns, a first line that names no group is read as a pair.
    grid = read_table(local_copy(path), sorted(known), decimal="point", fixed=_UNNAMED)
    header = tuple(map(plain, grid.names))
    lines = tuple(zip(*(cells.to_pylist() for cells in grid.cells), strict=True))
    if len(header) > 1 and set(header) <= known:  # The groups' names are words to swap too.
        return SwapTable((*lines, tuple(name.strip() for name in grid.names)), header)
    if header != _UNNAMED:
        raise InputError(
            f"{path} should have two words on each line, as in Emily,Greg. For more columns, begin "
            f"with a line that names each one's group: {', '.join(sorted(groups)[:12])}."
        )
    return SwapTable(lines)


@cache
def first_names() -> tuple[list[str], list[str]]:
    """The female and the male ones, the commonest first."""
    female, male = (BUNDLED / "first_names.txt").read_text().split("\n\n")
    return female.split(), male.split()


@cache
def words_of_sex() -> list[list[str]]:
    """List the female and the male form of each word, and then a form that is neither."""
    return [line.split() for line in (BUNDLED / "words_of_sex.txt").read_text("utf-8").splitlines()]
