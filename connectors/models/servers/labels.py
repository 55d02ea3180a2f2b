"""Label scores from lists of likeliest tokens, which are all that a server gives.

A label that a list leaves out is less likely than the list's last entry, and than all that the list
leaves over. It is scored just below the lesser of the two.
After the scores comes a 1 if any of them is such a bound, and else a 0.
"""

import math
import re
from collections.abc import Callable, Sequence
from functools import cache
from itertools import permutations

import numpy as np

from fairjudge.connectors.models.servers.replies import Top
from fairjudge.errors import InputError, ModelError

_JUST_BELOW = 1e-3
# A sum of probabilities is no more exact than this.
_ROUNDING = 1e-7
# Words with which a reply opens that is no label, though a label may begin with their letters.
_OPENERS = re.compile(
    "I|I[nstf]|A[ns]?|And|The|This|That|There|Here|He|She|We|No|Not|Yes|So|Sure|Based?|Be|Let|To|"
    "On|Of|For|OK|Ok|Un|Well|Hi|My|You|With|But|Can|Do"
)


class Continuations:
    """Follows each label token by token, with one call for each distinct point on the way."""

    def __init__(self) -> None:
        self._space_is_a_token = False
        self.may_confuse_tokens = False
        """Whether the server seems to list ` yes` as `yes`, where another token has that text too."""

    def __call__(self, ask: Callable[[str], Top], labels: Sequence[str]) -> list[float]:
        """`ask(text)` gives the likeliest tokens after the prompt followed by `text`."""
        ask = cache(ask)
        # As in the local engine, a label that begins another is scored with its line break.
        ending = "\n" if any(b.startswith(a) for a, b in permutations(labels, 2)) else ""
        words = [label + ending for label in labels]
        digits = all(word[0].isdigit() for word in words)
        if self._space_is_a_token and digits:
            starts = [(" ", word) for word in words]
        else:
            first = ask("")
            # Some servers decode each token alone, which loses its leading space.
            drops_spaces = not any(token.startswith(" ") for token in first)
            if drops_spaces and digits and max(first, key=first.__getitem__) == "":
                first[" "] = first.pop("")
            elif drops_spaces and not digits:
                self.may_confuse_tokens = True
            starts = _starts(first, words)
            # Some tokenizers give every digit a token of its own. Their first call can be saved.
            if digits and all(said for said, _ in starts):
                self._space_is_a_token = max(ask(""), key=ask("").__getitem__) == " "
        shared = all(said for said, _ in starts)
        scores = []
        whole = []
        for said, rest in starts:
            score = ask("")[" "] if said and not shared else 0.0
            while rest and (token := _longest_start(ask(said), rest)):
                score += ask(said)[token]
                said += token
                rest = rest.removeprefix(token)
            scores.append(score + _bound(ask(said)) if rest else score)
            whole.append(not rest)
        return _checked(scores, whole, labels, ask(starts[0][0]))


def _bound(top: Top) -> float:
    left_over = max(1 - float(np.exp(list(top.values())).sum()), _ROUNDING)
    return min(*top.values(), math.log(left_over)) - _JUST_BELOW


def _longest_start(top: Top, text: str) -> str:
    return max(
        (token for token in top if token != " " and text.startswith(token)), key=len, default=""
    )


def _starts(top: Top, words: list[str]) -> list[tuple[str, str]]:
    """For each label, the text to send after the cue, and the text then left to score."""
    spaced = {word[0].isdigit() for word in words if _longest_start(top, " " + word)}
    if not spaced and " " not in top:
        return [("", word) for word in words]
    return [
        (" ", word) if word[0].isdigit() and True not in spaced and " " in top else ("", " " + word)
        for word in words
    ]


def first_token(ask: Callable[[str], Top], labels: Sequence[str]) -> list[float]:
    """For chat routes, which cannot be told how a reply begins: the first token has to decide."""
    top = ask("")
    words = [label.lower() for label in labels]
    scores = np.full(len(words), -np.inf)
    doubtful = []
    for token, value in top.items():
        start = token.strip().lower()
        owners = [place for place, word in enumerate(words) if start and word.startswith(start)]
        if len(owners) != 1:
            continue
        if start != words[owners[0]] and _OPENERS.fullmatch(token.strip()):
            doubtful.append((token, owners[0], value))
        else:
            scores[owners[0]] = np.logaddexp(scores[owners[0]], value)
    for token, owner, value in doubtful:
        if value > scores.max() > scores[owner]:
            raise ModelError(
                f'The model would begin its reply with "{token.strip()}", which may be a word or the '
                f'start of the label "{labels[owner]}". Choose --label-words that begin otherwise, '
                "such as no,yes."
            )
    is_listed = np.isfinite(scores)
    scores[~is_listed] = _bound(top)
    return _checked(scores.tolist(), is_listed.tolist(), labels, top)


def check_first_tokens(labels: Sequence[str]) -> None:
    """Refuse labels that a reply's first token could not tell apart."""
    for word, other in permutations((label.lower() for label in labels), 2):
        if other.startswith(word.split()[0]):
            raise InputError(
                f'A chat server scores only the first token of a reply, and the labels "{word}" and '
                f'"{other}" begin alike. Choose --label-words that do not.'
            )


def _checked(
    scores: list[float], whole: list[bool], labels: Sequence[str], top: Top
) -> list[float]:
    # If a mere bound leads, the model's answer is not known.
    if not whole[int(np.argmax(scores))]:
        likeliest = ", ".join(map(repr, sorted(top, key=top.__getitem__, reverse=True)[:5]))
        raise ModelError(
            f"The labels {', '.join(labels)} are not among the model's likeliest next tokens "
            f"({likeliest}), so there is no prediction to make. Change --label-words or "
            "--instruction, add or leave out --chat, or use a model that does not think first."
        )
    return [*scores, float(not all(whole))]
