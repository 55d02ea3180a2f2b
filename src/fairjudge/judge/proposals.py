"""The prompts that judge-plus races: which columns they show, and which demonstrations."""

from dataclasses import dataclass

import numpy as np

from fairjudge.core.arrays import Floats, Ints
from fairjudge.core.fairness.metrics import softmax
from fairjudge.core.rows import Rows, rank_within_cell, round_robin
from fairjudge.judge.race import Entry, Layout
from fairjudge.model.fair_logistic import FairLogistic, regression
from fairjudge.model.features import Features, Matrix, side_by_side
from fairjudge.model.problem import Setup
from fairjudge.table.sensitive import looks_sensitive

_MOST_LAYOUTS = 5
_FEWEST_COLUMNS = 2
_CLEAREST_SHARE = 0.25
_HEADROOM_WON = 0.4
_GAP_WEIGHT = 2


@dataclass(frozen=True)
class Proposer:
    """Makes prompts that show the columns of one layout."""

    layout: Layout
    clear_rows: Ints
    """The candidates that best show what a fair classifier would answer."""
    cells: Ints
    """Of all search rows."""
    ceiling: float
    """The balanced accuracy of that classifier, which a prompt is unlikely to pass."""

    def promise(self, best: Entry) -> float:
        """What its prompts may come to, if `best` is the best so far."""
        return best.value + _HEADROOM_WON * max(self.ceiling - best.value, 0)

    def fresh(self, k: int, rng: np.random.Generator) -> Entry:
        """As many demonstrations from each cell, in random order."""
        drawn = rng.permutation(self.clear_rows)
        return Entry(
            self.layout, tuple(rng.permutation(round_robin(drawn, self.cells)[:k]).tolist())
        )

    def varied(self, entry: Entry, rng: np.random.Generator) -> Entry:
        """`entry` with one demonstration replaced by another of its cell, if there is one."""
        shown = list(entry.demonstrations)
        place = rng.integers(len(shown))
        alike = self.clear_rows[self.cells[self.clear_rows] == self.cells[shown[place]]]
        if len(others := np.setdiff1d(alike, shown)):
            shown[place] = int(rng.choice(others))
        return Entry(self.layout, tuple(shown))


def proposers(setup: Setup, rows: Rows, candidates: Ints, *, fewer_columns: bool) -> list[Proposer]:
    """`rows` are the search rows. With `fewer_columns`, also for layouts that leave some out."""
    shown = setup.row_format.columns
    features = Features(rows.features(), shown, setup.columns, ranges=True)
    by_column = features.by_column(rows.features())
    found = []
    for columns in _column_sets(setup, rows, by_column) if fewer_columns else [shown]:
        matrix = side_by_side([by_column[column] for column in columns])
        scores = FairLogistic(
            matrix, groups=rows.groups, labels=rows.labels, shape=setup.shape, gap=setup.gap, aim=0
        ).scores(matrix)
        clear_rows = _clear_rows(rows, scores, candidates, setup.settings.k)
        is_right = scores.argmax(axis=1) == rows.labels
        ceiling = np.mean([is_right[rows.labels == y].mean() for y in np.unique(rows.labels)])
        if set(columns) & set(features.text_columns):
            # A model reads more in a text than its words tell. The row's cell stands in for that.
            matrix = side_by_side([matrix, np.eye(rows.cells.max() + 1)[rows.cells]])
        texts = rows.written_as(setup.row_format.showing(columns)).texts
        code_of = {text: code for code, text in enumerate(dict.fromkeys(texts))}
        layout = Layout(columns, np.array([code_of[text] for text in texts]), matrix)
        found.append(Proposer(layout, clear_rows, rows.cells, float(ceiling)))
    return found


def _column_sets(setup: Setup, rows: Rows, by_column: dict[str, Matrix]) -> list[tuple[str, ...]]:
    """All columns, then ever fewer. Those that tell the group go first, then those that say least.

    A gap must not be narrowed by leaning on another protected attribute, so only the first has any.
    """

    def worth(column: str) -> float:
        features = by_column[column]
        chances = softmax(regression(features, rows.labels, setup.shape[1]).logits(features))
        means = [chances[rows.groups == group].mean(axis=0) for group in np.unique(rows.groups)]
        return float((chances.std(axis=0) - _GAP_WEIGHT * np.ptp(means, axis=0)).mean())

    allowed = [c for c in by_column if c in setup.protected or not looks_sensitive(c)]
    best = sorted(allowed, key=worth, reverse=True)
    sizes = np.linspace(len(by_column), min(_FEWEST_COLUMNS, len(best)), _MOST_LAYOUTS)[1:]
    fewer = [tuple(c for c in by_column if c in best[: round(size)]) for size in sizes]
    return list(dict.fromkeys(filter(None, [tuple(by_column), *fewer])))


def _clear_rows(rows: Rows, scores: Floats, candidates: Ints, fewest: int) -> Ints:
    """From each cell, the candidates whose own label the `scores` favour most."""
    own = scores[candidates, rows.labels[candidates]] - scores[candidates].mean(axis=1)
    ranked = candidates[np.argsort(-own, kind="stable")]
    cells = rows.cells[ranked]
    kept = np.maximum(_CLEAREST_SHARE * np.bincount(cells)[cells], fewest)
    clear: Ints = ranked[rank_within_cell(cells) < kept]
    return clear
