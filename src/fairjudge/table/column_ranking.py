"""`--max-features`: the columns that say most about the label."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np
from scipy import sparse

from fairjudge.core.arrays import Floats, Ints
from fairjudge.core.votes import with_label_zero
from fairjudge.model.features import number_in

_FOLDS = 5
_BINS = 12
# A term's rows are pooled with this many imagined ones that have the labels' overall shares.
_PRIOR_ROWS = 10


def most_informative(columns: Mapping[str, Sequence[str]], labels: Ints, count: int) -> list[str]:
    """`count` names, best first. `columns` holds each one's values in the rows of `labels`.

    A column is judged alone, by how well it predicts the labels of rows that were held out, so an
    identifier counts for nothing. A column that only recodes another comes last.
    """
    labels = np.unique(labels, return_inverse=True)[1]
    if not labels.any():
        return list(columns)[:count]
    losses = {name: _log_loss(values, labels) for name, values in columns.items()}
    recodings = _recodings(columns)
    return sorted(columns, key=lambda name: (name in recodings, losses[name]))[:count]


def held_out_recall(values: Sequence[str], labels: Ints) -> float:
    """The balanced accuracy of telling `labels` from one column, on rows that were held out."""
    is_right = with_label_zero(_evidence(values, labels)).argmax(axis=1) == labels
    return float(np.mean(np.bincount(labels, is_right) / np.bincount(labels)))


def _recodings(columns: Mapping[str, Sequence[str]]) -> set[str]:
    """Columns whose values pair off with another's. Of such twins, the one in words is spared."""
    seen, found = set(), set()
    for name in sorted(columns, key=lambda name: np.isfinite(number_in(columns[name][0]))):
        code_of = {value: code for code, value in enumerate(dict.fromkeys(columns[name]))}
        # Any two columns of all different values pair off, and yet say different things.
        if len(code_of) <= len(columns[name]) / 2:
            codes = np.array([code_of[value] for value in columns[name]]).tobytes()
            if codes in seen:
                found.add(name)
            seen.add(codes)
    return found


def _log_loss(values: Sequence[str], labels: Ints) -> float:
    from sklearn.linear_model import LogisticRegression

    # The regression only scales the evidence, which many words in one text would overstate.
    evidence = _evidence(values, labels)
    chances = LogisticRegression(max_iter=300).fit(evidence, labels).predict_proba(evidence)
    return float(-np.log(chances[np.arange(len(labels)), labels] + 1e-12).mean())


def _evidence(values: Sequence[str], labels: Ints) -> Floats:
    """(rows, labels - 1): the log-odds that each row's terms add, as the other folds have them."""
    has_term = _term_table(values)
    is_label = np.eye(labels.max() + 1)[labels]
    folds = np.random.default_rng(0).permutation(len(labels)) % _FOLDS
    evidence = np.zeros(is_label.shape)
    for fold in np.unique(folds):
        held = folds == fold
        shares = (is_label[~held].sum(axis=0) + 1) / (np.sum(~held) + is_label.shape[1])
        counts = has_term[~held].T @ is_label[~held] + _PRIOR_ROWS * shares
        evidence[held] = has_term[held] @ np.log(counts / shares)
    return evidence[:, 1:] - evidence[:, :1]


def _term_table(values: Sequence[str]) -> sparse.csr_array:
    """(rows, terms). A number's term is its range, a category's is itself, a text's are its words."""
    counts = Counter(values)
    numbers = {value: number_in(value) for value in counts}
    numbers = {value: number for value, number in numbers.items() if np.isfinite(number)}
    if len(numbers) > max(_BINS, len(counts) / 2):
        # The commonest, such as the 0 of an amount that few have, would fill most of the ranges.
        usual = max(numbers, key=counts.__getitem__)
        others = [numbers[value] for value in values if value in numbers and value != usual]
        edges = np.quantile(others, np.linspace(0, 1, _BINS + 1)[1:-1])
        terms = {value: [value] for value in counts}
        terms |= {v: [f"range {np.searchsorted(edges, n)}"] for v, n in numbers.items()}
        if counts[usual] > len(values) / _BINS:
            terms[usual] = [usual]
    elif len(counts) > len(values) / 10:
        terms = {v: sorted({v, *re.findall(r"\w+", v.lower())}) for v in counts}
    else:
        terms = {value: [value] for value in counts}

    places: dict[str, int] = {}
    found = [places.setdefault(term, len(places)) for value in values for term in terms[value]]
    starts = np.cumsum([0, *(len(terms[value]) for value in values)])
    return sparse.csr_array((np.ones(len(found)), found, starts))
