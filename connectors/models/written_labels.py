"""`--scoring text`: the label that a model wrote. In doubt there is none."""

import json
import math
import re
from collections.abc import Sequence

READING_VERSION = 2
"""Version 1 could take a first thought for the answer, so its stored labels must not be found."""

_THOUGHT = "(?:think|thinking|thought|reasoning)"
# A chat template may open the thought, so that the reply has only its end.
_THOUGHT_ENDS = re.compile(rf"[<\[]/{_THOUGHT}[>\]]|<\|channel\|>final<\|message\|>|<channel\|>")
_THOUGHT_BEGINS = re.compile(rf"[<\[]{_THOUGHT}[>\]]|<\|channel")
_FENCE = re.compile(r"```(?:json|text)?|</?answer>")
_ANSWER_NAMES = (
    *("final answer", "answer", "label", "prediction", "class", "classification"),
    *("decision", "verdict", "conclusion", "result", "output"),
)
_IS = r"""[\s*_"']*(?::|=|is\b:?)"""
_FINAL = re.compile(rf"\bfinal (?:{'|'.join(_ANSWER_NAMES)}){_IS}")
_SAYS = re.compile(rf"\b(?:{'|'.join(_ANSWER_NAMES)}){_IS}|\b(?:so|therefore|actually|say)\b,?")
_STATES_ANSWER = re.compile(rf"\W*(?:\w+ )?(?:{_SAYS.pattern})")
_SECOND_THOUGHT = re.compile(r"\W*(wait|actually|correction|on second thought)\b")
_DECORATION = " \t\n*_`#\"'“”‘’[]"
# "Yes, because" and "1 (yes)" answer. "No idea", "yes/no", "0, 1" and "1.5" do not.
_LABEL_ENDS = re.compile(r"""[ \t\r*_`"'”’\]]*($|\n|[.,;:!](?![ \t]*\d)|\(|[-–—] )""")


def scores_from_text(reply: str, labels: Sequence[str]) -> list[float]:
    """0 for the label that the reply gives, and minus infinity for all the others."""
    words = [label.lower() for label in labels]
    given = written_label(reply, words)
    return [0.0 if word == given else -math.inf for word in words]


def written_label(reply: str, words: Sequence[str]) -> str | None:
    """The one of these lower-case words that the reply gives as its answer."""
    text = _after_thinking(reply)
    if text.startswith("{"):
        return _label_in_json(text, words)
    if finals := list(_FINAL.finditer(text)):
        return _leading_label(text[finals[-1].end() :], words)
    line, *others = text.split("\n")
    # A model may repeat the cue, as in "Prediction: 1".
    opening = line if _leading_label(line, words) else line.partition(":")[2]
    label = _leading_label(opening, words)
    if opening.strip(_DECORATION + ".!\r") in words and not _goes_back(others):
        later = _later_answers(line.removesuffix(opening), others, words)
        return label if later <= {label, None} else None
    places = [opening, *others, *(text[said.end() :] for said in _SAYS.finditer(text))]
    named = {_leading_label(place, words) for place in places} - {None}
    return label if len(named) == 1 else None


def is_plain_label(reply: str, labels: Sequence[str]) -> bool:
    """Whether the reply's first line is a label and nothing else."""
    line = _after_thinking(reply).partition("\n")[0]
    return line.strip(_DECORATION + ".!\r") in [label.lower() for label in labels]


def _after_thinking(reply: str) -> str:
    answer = _THOUGHT_ENDS.split(reply.lower())[-1]
    return _FENCE.sub("", _THOUGHT_BEGINS.split(answer)[0]).strip()


def _later_answers(cue: str, lines: Sequence[str], words: Sequence[str]) -> set[str | None]:
    """Find the answers that follow a plain label, but not those of rows that the model made up.

    A made-up row repeats the `cue`. Without a cue, only the very next line is surely no such row.
    """
    lines = [line for line in lines if line.strip()]
    lines = [line for line in lines if cue not in line] if cue else lines[:1]
    answers: set[str | None] = set()
    for line in lines:
        if statement := _STATES_ANSWER.match(line):
            answers.add(_leading_label(line[statement.end() :], words))
        elif cue and is_plain_label(line, words):
            answers.add(_leading_label(line, words))
    return answers


def _goes_back(lines: Sequence[str]) -> bool:
    return any(_SECOND_THOUGHT.match(line) for line in lines)


def _label_in_json(text: str, words: Sequence[str]) -> str | None:
    """Read the label of the field which is named as the answer, or of the only field."""
    try:
        fields, _ = json.JSONDecoder(parse_int=str, parse_float=str).raw_decode(text)
    except (ValueError, RecursionError):
        return None
    named = {name.replace("_", " "): value for name, value in fields.items()}
    answers = [named[name] for name in _ANSWER_NAMES if name in named] or list(named.values())
    if not answers or (len(named) > 1 and not named.keys() & set(_ANSWER_NAMES)):
        return None
    answer = answers[0]
    if isinstance(answer, bool):
        spellings = ("true", "yes", "1") if answer else ("false", "no", "0")
        return next((word for word in spellings if word in words), None)
    return _leading_label(answer, words) if isinstance(answer, str) else None


def _leading_label(text: str, words: Sequence[str]) -> str | None:
    text = text.lstrip(_DECORATION)
    leading = [
        word for word in words if text.startswith(word) and _LABEL_ENDS.match(text, len(word))
    ]
    return max(leading, key=len, default=None)
