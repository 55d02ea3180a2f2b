"""Guesses, from a column's name and from its values, at what a classifier should not read."""

import re
from collections.abc import Collection
from functools import cache

import polars as pl

from fairjudge.connectors.datasets.built_in import BUNDLED

PERSON_WORDS = (
    "applicant|borrower|candidate|child|client|customer|defendant|driver|employee|father|holder"
    "|insured|member|mother|owner|parent|partner|patient|person|respondent|spouse|student|user"
    "|victim|worker"
)
# Names reach us in lower case, so `applicantRace` may have become one word.
_GLUED = re.compile(
    rf"\b({PERSON_WORDS})(?=[a-z]{{2}})|\b(race|sex|age)(?=code|group|band|cat|range)"
)
_SENSITIVE = re.compile(
    r"ethnic|(?<!en)gender|religio|nationalit|citizen|disabilit|pregnan|sexual|country"
    r"|\b(race|racial|sex|caste|native|nativity|disabled)\b"
    r"|hispanic|latin[oax]|veteran|immigra|refugee|lgbt|foreign ?(worker|born|national|er)"
    r"|\b(is ?)?(fe)?male\b|geschlecht|staatsangeh|konfession|behinder|\b(sexe|sexo|g[eé]nero|raza)\b"
    r"|birth ?(date|day|dt|month|year|yr|place|city|town|state|region)|(of ?|^)birth$"
    r"|\b(date|year|place) birth"
    # The American Community Survey's RAC1P, ANC1P and their kin.
    r"|^(rac( p|aian|asn|blk|nh|pi|sor|wht)|anc p|hisp|pobp|waob|cit|citwp)$"
)
_SEX = re.compile(r"(?<!en)gender|geschlecht|\b(sex|sexe|sexo|sesso|g[eé]nero)\b")
_SEXES = (
    {"f", "w", "female", "females", "woman", "women"},
    {"m", "male", "males", "man", "men"},
)
_OTHER_SENSE = re.compile(
    r"\brace (time|distance|day|date|track|length|result|pace|lap|position|condition|car)s?\b"
    r"|\b(horse|car|boat|road) race\b|\bcross ?country\b|\bcountry ?(club|music|road|side)"
    r"|\bnative (app|ad|advertising|code|currency|resolution|plant|species)s?\b"
    r"|\b(cloud|react) native\b"
    r"|\b(account|card|alerts?|feature|login|notifications?|cookies) (is )?disabled\b"
)
_AGE = re.compile(
    rf"(^|\b({PERSON_WORDS}|current|your|maternal|paternal)( ?s)? )age\b"
    rf"(?! of (?!(the )?({PERSON_WORDS})))"
    r"|\bdob\b|^agep$"
)
# White and Italian are no race or origin in these columns, nor beside these values.
_OF_THINGS = re.compile(r"\b(colou?r|paint|cuisine|food|language|lang|make|wine|department)\b")
_COLOURS = ["red", "blue", "green", "silver", "grey", "gray"]
_NO_ANSWER = r"^(missing|none|no|other|unknown|n/?a|\?|mixed)$|^(prefer|decline|not |no )"


def name_in_words(name: str) -> str:
    """Spell `applicantGender`, `APPLICANT_GENDER` and `applicant-gender 2` alike."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()
    return _GLUED.sub(r"\g<0> ", " ".join(re.findall(r"[^\W\d_]+", spaced)))


def looks_sensitive(name: str) -> bool:
    """Say whether it names race, sex, religion, origin, birth, pregnancy or disability."""
    words = name_in_words(name)
    is_about_one_group = words.removeprefix("is ") in _sensitive_values()[0]
    return is_about_one_group or bool(_SENSITIVE.search(_OTHER_SENSE.sub("thing", words)))


def is_sex(name: str, values: Collection[str]) -> bool:
    """Say whether a column holds sex or gender, by its name or by its values."""
    lower = {value.lower() for value in values}
    return all(lower & words for words in _SEXES) or bool(_SEX.search(name_in_words(name)))


def has_sensitive_values(name: str, cells: pl.Series) -> bool:
    """Say whether most answers name a sex, race, religion, orientation, disability or nationality."""
    tally = cells.str.to_lowercase().alias("value").value_counts()
    values, counts = tally.filter(~pl.col("value").str.contains(_NO_ANSWER))
    if _OF_THINGS.search(name_in_words(name)) or values.is_in(_COLOURS).any():
        return False
    groups, origins = _sensitive_values()
    words = values.str.extract_all(r"\p{L}+")
    is_listed = words.list.set_intersection([*groups, *origins]).list.len() > 0
    # One listed value among others, such as the "straight" of hair, may have another sense.
    is_enough = is_listed.sum() >= 2 or is_listed.all()
    return bool(is_enough and counts.filter(is_listed).sum() > counts.sum() / 2)


@cache
def _sensitive_values() -> tuple[list[str], list[str]]:
    """Return the words for groups of people, and those for countries and nationalities."""
    groups, origins = (BUNDLED / "sensitive_values.txt").read_text("utf-8").split("\n\n")
    return groups.split(), origins.split()


def looks_like_age(name: str) -> bool:
    """Say whether it names a person's age, and not that of a car or an account."""
    return bool(_AGE.search(name_in_words(name)))
