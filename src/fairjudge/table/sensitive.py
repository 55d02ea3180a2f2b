"""Guesses, from a column's English name, at what a classifier should not read."""

import re

_SENSITIVE = re.compile(
    r"(?<![a-z])(race|racial|sex|caste)(?![a-z])|ethnic|gender|religio|nationalit|native|country|birth"
    r"|citizen|disab|pregnan|sexual"
)
_AGE = re.compile(r"(?<![a-z])(age|dob)(?![a-z])")


def looks_sensitive(column: str) -> bool:
    return bool(_SENSITIVE.search(column.lower()))


def looks_like_age(column: str) -> bool:
    return bool(_AGE.search(column.lower()))
