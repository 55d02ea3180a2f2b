"""Whole prompts compete on the search rows, though each is put to only some of them.

A model's margin is close to a sum of effects of the row's values. So a regression on the rows that
were asked forecasts the others, and a gap is judged on all the rows instead of on a hundred.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from fairjudge.core.arrays import Floats, Ints
from fairjudge.core.threshold import Curve, Goal, threshold_curve
from fairjudge.model.features import Matrix

_RIDGE_PENALTIES = (0.03, 0.3, 3.0)
_MOST_TEXTS_FITTED = 1500


@dataclass(frozen=True, eq=False)
class Layout:
    """The search rows, as a prompt with these columns sees them."""

    columns: tuple[str, ...]
    text_of_row: Ints
    """Rows that read the same share a code, and so a score."""
    features: Matrix


@dataclass(eq=False)
class Entry:
    """One prompt in the race."""

    layout: Layout
    demonstrations: tuple[int, ...]
    """Search rows, in prompt order."""
    asked: list[int] = field(default_factory=list)
    """The rows that it was put to. No two read the same."""
    margins: list[Floats] = field(default_factory=list)
    curve: Curve | None = None
    is_fully_known: bool = False

    @property
    def value(self) -> float:
        return float(self.curve.value.max()) if self.curve else -np.inf


@dataclass(frozen=True)
class RowMargins:
    """One prompt on every search row. Where a text was asked, the margins are its own."""

    margins: Floats
    doubt: Floats
    """How far each row's may be off."""
    asked: int


class Race:
    """`ask` gives an entry's margins on some rows. Every entry meets the rows in the same `order`."""

    def __init__(
        self,
        ask: Callable[[Entry, Ints], Floats],
        goal: Goal,
        *,
        groups: Ints,
        labels: Ints,
        order: Ints,
    ) -> None:
        self._ask = ask
        self._goal = goal
        self._groups = groups
        self._labels = labels
        self._order = order
        self.entries: list[Entry] = []
        self.spent = 0
        self._guides: dict[Layout, RowMargins] = {}
        """For each layout, the prompt that has met most rows."""

    def ranked(self) -> list[Entry]:
        return sorted(self.entries, key=lambda entry: -entry.value)

    def enter(self, entries: Sequence[Entry], rows: int) -> None:
        """Put each that is new to its first `rows`."""
        seen = {(entry.layout, entry.demonstrations) for entry in self.entries}
        for entry in entries:
            if (entry.layout, entry.demonstrations) not in seen:
                seen.add((entry.layout, entry.demonstrations))
                self.entries.append(entry)
                self.extend(entry, rows)

    def check_leaders(self, rows: int, budget: int, leaders: int = 1) -> None:
        """Put the best to more rows, until that many have met `rows` or `budget` is spent.

        A lead on few rows is partly luck, so the ranking is renewed after each.
        """
        stop = self.spent + budget
        checked: list[Entry] = []
        while waiting := [entry for entry in self.ranked()[:leaders] if entry not in checked]:
            entry = waiting[0]
            self.extend(entry, min(rows, len(entry.asked) + stop - self.spent))
            checked.append(entry)

    def final(self, budget: int) -> Entry:
        """The winner. Half of `budget` settles the order, and half sharpens its threshold."""
        stop = self.spent + budget
        self.check_leaders(budget // 5, budget // 2, leaders=2)
        # Only a prompt that has been checked may win, and a setback on new rows may still cost it that.
        most = max(len(entry.asked) for entry in self.entries)
        finalists = [e for e in self.entries if 2 * len(e.asked) >= most or e.is_fully_known]
        leader = max(finalists, key=lambda entry: entry.value)
        self.extend(leader, len(leader.asked) + stop - self.spent)
        return max(finalists, key=lambda entry: entry.value)

    def extend(self, entry: Entry, rows: int) -> None:
        """Ask until `entry` has met this many different texts, or all there are."""
        others = self._order[~np.isin(self._order, entry.demonstrations)]
        first_with_text = np.unique(entry.layout.text_of_row[others], return_index=True)[1]
        new = others[np.sort(first_with_text)][len(entry.asked) : rows]
        if len(new):
            entry.margins.extend(self._ask(entry, new))
            entry.asked.extend(new.tolist())
            self.spent += len(new)
            guide = self._guides.get(entry.layout)
            forecast = _forecast(entry, guide)
            if not guide or forecast.asked >= guide.asked:
                self._guides[entry.layout] = forecast
            entry.is_fully_known = len(entry.asked) == len(first_with_text)
            entry.curve = threshold_curve(
                forecast.margins[others],
                self._goal,
                groups=self._groups[others],
                labels=self._labels[others],
                doubt=forecast.doubt[others],
                thresholds=31,
            )


def _forecast(entry: Entry, guide: RowMargins | None) -> RowMargins:
    """With a `guide` that has met more rows, only how `entry` differs from it has to be learned."""
    from sklearn.linear_model import RidgeCV

    layout, known = entry.layout, np.array(entry.margins)
    place_of_text = np.full(layout.text_of_row.max() + 1, -1)
    place_of_text[layout.text_of_row[entry.asked]] = np.arange(len(known))
    places = place_of_text[layout.text_of_row]
    margins, doubt, unknown = known[places], np.zeros(len(places)), places < 0
    if not unknown.any() or len(known) < 2:
        return RowMargins(margins, doubt, len(known))

    base, base_doubt = np.zeros_like(margins), np.zeros_like(doubt)
    if guide and guide.asked > len(known):
        theirs = guide.margins[entry.asked] - guide.margins[entry.asked].mean(axis=0)
        slope = (theirs * known).sum() / max((theirs**2).sum(), 1e-12)
        base, base_doubt = slope * guide.margins, slope * guide.doubt
    rows = entry.asked[:_MOST_TEXTS_FITTED]
    ridge = RidgeCV(_RIDGE_PENALTIES).fit(layout.features[rows], margins[rows] - base[rows])
    rest = ridge.predict(layout.features[unknown]).reshape(-1, known.shape[1])
    margins[unknown] = base[unknown] + rest
    # The regression's score is minus its squared error, when each row is left out in turn.
    doubt[unknown] = np.sqrt(base_doubt[unknown] ** 2 - ridge.best_score_)
    return RowMargins(margins, doubt, len(known))
