"""The paper's objective, written the slow and obvious way."""

from fractions import Fraction


def paper_score(votes, groups, labels, omega, label_count=2):
    """Eq. 7-9, written out with fractions."""
    accuracy = Fraction(sum(v == y for v, y in zip(votes, labels, strict=True)), len(labels))
    gap = 0
    for label in range(label_count):
        sides = [
            [v == label for v, g in zip(votes, groups, strict=True) if g == s] for s in set(groups)
        ]
        rates = [Fraction(sum(side), len(side)) for side in sides]
        gap = max(gap, max(rates) - min(rates))
    return Fraction(str(omega)) * -gap + (1 - Fraction(str(omega))) * accuracy
