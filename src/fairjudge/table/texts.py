"""What a table's free texts are like, as far as the choice of their readers depends on it."""

from collections.abc import Sequence

import polars as pl
from pydantic import BaseModel

_TEXTS_SAMPLED = 200
_CHARACTERS_SAMPLED = 300
# A few words pass for another language now and then, so it must lead by this much log-likelihood.
_CLEAR_LEAD = 10.0
_MOST_FOREIGN = 0.1
_LINK_OR_HANDLE = r"(https?://|www\.|[@#])[!-~]+"  # They are in no language.


class TextFacts(BaseModel):
    """A row's length counts the characters of all its columns of sentences."""

    is_english: bool = True
    mean_length: float = 0
    longest: int = 0


def describe_texts(columns: Sequence[pl.Series]) -> TextFacts:
    if not columns:
        return TextFacts()
    import py3langid

    texts = pl.select(pl.concat_str(map(pl.lit, columns), separator=" ")).to_series()
    # By their hashes, so that the order of the rows does not matter.
    sample = texts.gather(texts.hash().arg_sort().head(_TEXTS_SAMPLED))
    foreign = 0
    for text in sample.str.replace_all(_LINK_OR_HANDLE, " ").str.head(_CHARACTERS_SAMPLED):
        likelihoods = dict(py3langid.rank(text))
        foreign += max(likelihoods.values()) > likelihoods["en"] + _CLEAR_LEAD
    lengths = texts.str.len_chars().to_numpy()
    return TextFacts(
        is_english=foreign <= _MOST_FOREIGN * len(sample),
        mean_length=lengths.mean(),
        longest=lengths.max(),
    )
