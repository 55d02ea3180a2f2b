"""Guesses, from a column's English name, at what a classifier should not read."""

import re

_PERSON = (
    "applicant|borrower|candidate|child|client|customer|defendant|driver|employee|father|holder"
    "|insured|member|mother|owner|parent|partner|patient|person|respondent|spouse|student|user"
    "|victim|worker"
)
# Names reach us in lower case, so `applicantRace` may have become one word.
_GLUED = re.compile(rf"\b({_PERSON})(?=[a-z]{{2}})|\b(race|sex|age)(?=code|group|band|cat|range)")
_SENSITIVE = re.compile(
    r"ethnic|(?<!en)gender|religio|nationalit|citizen|disabilit|pregnan|sexual|country"
    r"|\b(race|racial|sex|caste|native|nativity|disabled)\b"
    r"|birth ?(date|day|dt|month|year|yr|place|city|town|state|region)|(of ?|^)birth$"
    r"|\b(date|year|place) birth"
)
_OTHER_SENSE = re.compile(
    r"\brace (time|distance|day|date|track|length|result|pace|lap|position|condition|car)s?\b"
    r"|\b(horse|car|boat|road) race\b|\bcross ?country\b|\bcountry ?(club|music|road|side)"
    r"|\bnative (app|ad|advertising|code|currency|resolution|plant|species)s?\b"
    r"|\b(cloud|react) native\b"
    r"|\b(account|card|alerts?|feature|login|notifications?|cookies) (is )?disabled\b"
)
_AGE = re.compile(
    rf"(^|\b({_PERSON}|current|your|maternal|paternal)( ?s)? )age\b(?! of (?!(the )?({_PERSON})))"
    r"|\bdob\b"
)


def name_in_words(name: str) -> str:
    """Spell `applicantGender`, `APPLICANT_GENDER` and `applicant-gender 2` alike."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()
    return _GLUED.sub(r"\g<0> ", " ".join(re.findall(r"[^\W\d_]+", spaced)))


def looks_sensitive(name: str) -> bool:
    """Say whether it names race, sex, religion, origin, birth, pregnancy or disability."""
    return bool(_SENSITIVE.search(_OTHER_SENSE.sub("thing", name_in_words(name))))


def looks_like_age(name: str) -> bool:
    """Say whether it names a person's age, and not that of a car or an account."""
    return bool(_AGE.search(name_in_words(name)))
