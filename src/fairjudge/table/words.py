"""The words of a text, also in the scripts that put no space between them."""

import re

import polars as pl

# Chinese characters and kana, of which about two make a word.
_DENSE = "\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff\uff66-\uff9f"
# Thai, Lao, Tibetan, Burmese and Khmer letters, of which about four do.
_UNSPACED = "\u0e00-\u109f\u1780-\u17ff"
_RUN = re.compile(f"[{_DENSE}{_UNSPACED}]+")
# Python does not count the vowel signs of India's scripts as letters.
_WORD = re.compile(r"[\w\u0900-\u0963\u0966-\u0dff]+|[^\w\s]")
_LONGEST_PIECE = 3
# Korean has spaces, but joins its particles to the word before them.
_SPACED = rf"(?:[^\W{_DENSE}{_UNSPACED}\uac00-\ud7a3]|[\u0900-\u0963\u0966-\u0dff])"
WORD_EDGE = f"(?:(?<!{_SPACED})|(?!{_SPACED}))"
"""Matches wherever a word may begin or end, which in a script without spaces is everywhere."""


def words_in(text: str) -> list[str]:
    """Return its words and signs. Without spaces, every few characters in a row count as a word."""
    words = _WORD.findall(_RUN.sub(" ", text))
    for run in _RUN.findall(text):
        for length in range(1, _LONGEST_PIECE + 1):
            words += [run[start : start + length] for start in range(len(run) - length + 1)]
    return words


def mean_word_count(texts: pl.Series) -> float:
    """Estimate how many words these texts have on average."""
    word = f"[{_DENSE}]{{1,2}}|[{_UNSPACED}]{{1,4}}|[^\\s,;|{_DENSE}{_UNSPACED}]+"
    return float(texts.str.count_matches(word).sum()) / max(len(texts), 1)
