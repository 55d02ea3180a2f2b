"""`--max-features`: the columns that say most about the label."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl
from scipy import sparse

from fairjudge.core.arrays import Floats, Ints
from fairjudge.core.votes import with_label_zero
from fairjudge.table.column import Column, learn_columns
from fairjudge.table.words import words_in

_FOLDS = 5
_BINS = 12
# A term's rows are pooled with this many imagined ones that have the labels' overall shares.
_PRIOR_ROWS = 10


def most_informative(
    cells: Mapping[str, Sequence[str]], labels: Ints, count: int, columns: Mapping[str, Column] = {}
) -> list[str]:
    """Return `count` names, best first. `cells` are those of the rows of `labels`.

    A column is judged alone, by how well it predicts the labels of rows that were held out, so an
    identifier counts for nothing. A column that only recodes another comes last.
    """
    labels = np.unique(labels, return_inverse=True)[1]
    if not labels.any():
        return list(cells)[:count]
    columns = columns or learn_columns({name: pl.Series(cells[name]) for name in cells})
    losses = {name: _log_loss(columns[name], cells[name], labels) for name in cells}
    recodings = _recodings(cells, columns)
    return sorted(cells, key=lambda name: (name in recodings, losses[name]))[:count]


def held_out_recall(column: Column, values: Sequence[str], labels: Ints) -> float:
    """Return the balanced accuracy of telling `labels` from one column, on held-out rows."""
    is_right = with_label_zero(_evidence(column, values, labels)).argmax(axis=1) == labels
    return float(np.mean(np.bincount(labels, is_right) / np.bincount(labels)))


def _recodings(cells: Mapping[str, Sequence[str]], columns: Mapping[str, Column]) -> set[str]:
    """Find the columns whose values pair off with another's. The twin in words is spared."""
    seen = set()
    recodings = set()
    for name in sorted(cells, key=lambda name: columns[name].number is not None):
        code_of = {value: code for code, value in enumerate(dict.fromkeys(cells[name]))}
        # Any two columns of all different values pair off, and yet say different things.
        if len(code_of) <= len(cells[name]) / 2:
            codes = tuple(code_of[value] for value in cells[name])
            if codes in seen:
                recodings.add(name)
            seen.add(codes)
    return recodings


def _log_loss(column: Column, values: Sequence[str], labels: Ints) -> float:
    from sklearn.linear_model import LogisticRegression

    # The regression only scales the evidence, which many words in one text would overstate.
    evidence = _evidence(column, values, labels)
    chances = LogisticRegression(max_iter=300).fit(evidence, labels).predict_proba(evidence)
    return float(-np.log(chances[np.arange(len(labels)), labels] + 1e-12).mean())


def _evidence(column: Column, values: Sequence[str], labels: Ints) -> Floats:
    """(rows, labels - 1): the log-odds that each row's terms add, as the other folds have them."""
    has_term = _term_table(column, values)
    is_label = np.eye(labels.max() + 1)[labels]
    folds = np.random.default_rng(0).permutation(len(labels)) % _FOLDS
    evidence = np.zeros(is_label.shape)
    for fold in np.unique(folds):
        held = folds == fold
        shares = (is_label[~held].sum(axis=0) + 1) / (np.sum(~held) + is_label.shape[1])
        counts = has_term[~held].T @ is_label[~held] + _PRIOR_ROWS * shares
        evidence[held] = has_term[held] @ np.log(counts / shares)
    return evidence[:, 1:] - evidence[:, :1]


def _is_word(term: str) -> bool:
    return len(term) > 1 or term.isalnum()


def _term_table(column: Column, values: Sequence[str]) -> sparse.csr_array:
    """(rows, terms). A number's term is its range, a category's is itself, a text's are its words."""
    counts = Counter(values)
    numbers = dict(zip(counts, column.numbers(list(counts)), strict=True))
    numbers = {value: number for value, number in numbers.items() if np.isfinite(number)}
    if len(numbers) > _BINS:
        # The commonest, such as the 0 of an amount that few have, would fill most of the ranges.
        commonest = max(numbers, key=counts.__getitem__)
        others = [numbers[value] for value in values if value in numbers and value != commonest]
        edges = np.quantile(others, np.linspace(0, 1, _BINS + 1)[1:-1])
        terms = {value: [value] for value in counts}
        terms |= {v: [f"range {np.searchsorted(edges, n)}"] for v, n in numbers.items()}
        if counts[commonest] > len(values) / _BINS:
            terms[commonest] = [commonest]
    elif column.kind == "text" or len(counts) > len(values) / 10:
        terms = {v: sorted({v, *filter(_is_word, words_in(v.lower()))}) for v in counts}
    else:
        terms = {value: [value] for value in counts}

    places: dict[str, int] = {}
    indices = [places.setdefault(term, len(places)) for value in values for term in terms[value]]
    starts = np.cumsum([0, *(len(terms[value]) for value in values)])
    return sparse.csr_array((np.ones(len(indices)), indices, starts))
