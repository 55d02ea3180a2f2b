"""Prompts and labels as token ids, equal to those of tokenizing each whole prompt."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise, permutations
from typing import Any

import numpy as np

from fairjudge.core.arrays import Ints
from fairjudge.core.prompts import ChatFrame
from fairjudge.errors import InputError

# A line's ids are remembered together with this many characters on either side of it.
_CONTEXT_CHARS = 24
_MAX_REMEMBERED = 50_000

_Window = tuple[str, int, int]
"""Some text, and where in it a line starts and ends."""
_Tokenized = tuple[list[int], list[int]]
"""Ids, and the character at which each starts."""
Tails = tuple[tuple[int, ...], ...]


@dataclass(frozen=True)
class Encoded:
    """A prompt as token ids, with those of each label."""

    ids: Ints
    """The prompt, and whatever all labels start with, such as a space token."""
    prefix_length: int
    """How many of the ids come before the last line. Other queries will share them."""
    tails: Tails
    """The remaining ids of each label."""


def shared_length(first: Ints, second: Ints) -> int:
    length = min(len(first), len(second))
    differs = first[:length] != second[:length]
    first_difference = int(differs.argmax()) if length else 0
    return first_difference if length and differs[first_difference] else length


def leading_ids(tokenizer: Any) -> list[int]:
    """What the tokenizer puts before any text: a BOS token, or nothing."""
    bare = tokenizer("a", add_special_tokens=False)["input_ids"]
    full = tokenizer("a")["input_ids"]
    return list(full[: full.index(bare[0])]) if bare and bare[0] in full else []


class PromptEncoder:
    """Tokenizes `prompt + " " + label`, so that a label has the ids it has in a demonstration.

    A search sends the same few thousand lines in hundreds of thousands of prompts. So each line is
    tokenized once, with the text on either side of it, and prompts are put together from lines. A
    prompt in which a token runs across a line's start is tokenized whole. So is one prompt of every
    call, as a check: a difference switches the shortcut off for good.
    """

    def __init__(self, tokenizer: Any, frame: ChatFrame | None = None) -> None:
        self._tokenizer = tokenizer
        self._frame = frame or ChatFrame()
        self._leading = leading_ids(tokenizer)
        self._specials = set(tokenizer.all_special_tokens) | {
            token.content for token in tokenizer.added_tokens_decoder.values() if token.special
        }
        self._has_offsets = bool(tokenizer.is_fast)
        # Only a whole prompt shows whether a control token is the chat frame's or a row's.
        self._reuse_lines = self._has_offsets and not self._frame.turn
        self._labels: tuple[str, ...] = ()
        self._lines: dict[_Window, Ints | None] = {}
        self._last_lines: dict[_Window, Encoded | None] = {}
        self._prefixes: dict[str, Ints | None] = {}
        self._ends: dict[str, _Tokenized] = {}

    def count(self, texts: Sequence[str]) -> list[int]:
        """Tokens in each text, taken alone."""
        return [
            len(ids)
            for start in range(0, len(texts), 2048)
            for ids, _ in self._tokenize(texts[start : start + 2048], as_text=True)
        ]

    def encode(self, prompts: Sequence[str], labels: Sequence[str]) -> list[Encoded]:
        remembered = len(self._lines) + len(self._last_lines) + len(self._prefixes)
        if tuple(labels) != self._labels or remembered > _MAX_REMEMBERED:
            self._labels, self._lines, self._last_lines, self._prefixes = tuple(labels), {}, {}, {}
        if not (self._reuse_lines and prompts):
            return [self._whole(prompt) for prompt in prompts]
        self._tokenize_ends(prompts)
        encoded = [self._assemble(prompt) or self._whole(prompt) for prompt in prompts]
        expected = self._whole(prompts[-1])
        if expected.tails != encoded[-1].tails or not np.array_equal(expected.ids, encoded[-1].ids):
            self._reuse_lines = False
            return self.encode(prompts, labels)
        return encoded

    def _tokenize_ends(self, prompts: Sequence[str]) -> None:
        """Tokenize the lines that differ from prompt to prompt in one call, which is far faster."""
        texts = set()
        for prompt in prompts:
            before, last = _last_two_lines(prompt)
            if (line := _window(prompt, before, last)) not in self._lines:
                texts.add(line[0])
            if (query := _window(prompt, last, len(prompt))) not in self._last_lines:
                texts.update(f"{query[0]} {label}" for label in self._labels)
        found = self._tokenize(list(texts), as_text=True) if texts else []
        self._ends = dict(zip(texts, found, strict=True))

    def _tokenize_lines(self, texts: list[str]) -> list[_Tokenized]:
        return [self._ends.get(text) or self._tokenize([text], as_text=True)[0] for text in texts]

    def _assemble(self, prompt: str) -> Encoded | None:
        before, last = _last_two_lines(prompt)
        if not before:
            return None
        # The line before the last is looked up apart, because its window shows part of the query.
        prefix, line = self._prefix(prompt, before), self._line(prompt, before, last)
        query = self._last_line(prompt, last)
        if prefix is None or line is None or query is None:
            return None
        ids = np.concatenate([prefix, line, query.ids])
        return Encoded(ids, len(prefix) + len(line), query.tails)

    def _prefix(self, prompt: str, end: int) -> Ints | None:
        """The ids of all lines before `end`."""
        key = prompt[: end + _CONTEXT_CHARS] + f"\n{end}"
        if key not in self._prefixes:
            starts = [0]
            while starts[-1] < end:
                starts.append(prompt.index("\n", starts[-1]) + 1)
            lines = [self._line(prompt, *span) for span in pairwise(starts)]
            found = [np.array(self._leading, np.int32), *(x for x in lines if x is not None)]
            self._prefixes[key] = np.concatenate(found) if len(found) > len(lines) else None
        return self._prefixes[key]

    def _line(self, prompt: str, start: int, end: int) -> Ints | None:
        """None if the line does not start and end between two tokens."""
        window = text, first, after = _window(prompt, start, end)
        if window not in self._lines:
            [(ids, starts)] = self._tokenize_lines([text])
            clean = first in starts and after in starts
            own = ids[starts.index(first) : starts.index(after)] if clean else None
            self._lines[window] = None if own is None else np.array(own, np.int32)
        return self._lines[window]

    def _last_line(self, prompt: str, start: int) -> Encoded | None:
        window = text, first, _ = _window(prompt, start, len(prompt))
        if window not in self._last_lines:
            ids, tails, starts = self._with_labels(text, self._tokenize_lines)
            clean = first in starts[: len(ids)]
            own = Encoded(ids[starts.index(first) :], 0, tails) if clean else None
            self._last_lines[window] = own
        return self._last_lines[window]

    def _whole(self, prompt: str) -> Encoded:
        ids, tails, starts = self._with_labels(prompt, self._tokenize_prompts)
        ends_in_turn = self._frame.turn and not prompt.startswith(self._frame.in_reply().opening)
        message_end = prompt.rfind(self._frame.turn) if ends_in_turn else len(prompt)
        prefix = min(bisect_left(starts, prompt.rfind("\n", 0, message_end) + 1), len(ids))
        leading = np.array(self._leading, np.int32)
        return Encoded(np.concatenate([leading, ids]), len(leading) + prefix, tails)

    def _with_labels(
        self, text: str, tokenize: Callable[[list[str]], list[_Tokenized]]
    ) -> tuple[Ints, Tails, list[int]]:
        """The ids that all labels share, each label's own, and the character each id starts at."""
        # If one label's ids begin another's (1, 10), the line break that ends a demonstration is
        # scored too: otherwise the shorter label could never lose.
        begins_reply = bool(self._frame.turn) and text.endswith(self._frame.turn)
        space = "" if begins_reply else " "
        for ending in ("", "\n"):
            variants = tokenize([f"{text}{space}{label}{ending}" for label in self._labels])
            rows = [np.array(ids, np.int32) for ids, _ in variants]
            shared = min((shared_length(rows[0], row) for row in rows[1:]), default=0)
            tails = tuple(tuple(row[shared:].tolist()) for row in rows)
            nested = any(b[: len(a)] == a for a, b in permutations(tails, 2))
            if shared and not nested:
                return rows[0][:shared], tails, variants[0][1]
        raise InputError(
            f"The model's tokenizer cannot tell the labels {list(self._labels)} apart after the "
            "answer cue. Choose another model, or other --label-words."
        )

    def _tokenize_prompts(self, texts: list[str]) -> list[_Tokenized]:
        """Control tokens count only inside the chat frame; anywhere else they are plain text."""
        if not self._frame.turn:
            return self._tokenize(texts, as_text=True)
        results = []
        for text in texts:
            opening, turn = self._frame.in_reply().opening, ""
            if text.startswith(opening):
                message, reply = "", text.removeprefix(opening)
            else:
                opening, turn = self._frame.opening, self._frame.turn
                message, _, reply = text.removeprefix(opening).rpartition(turn)
            if not any(token in message or token in reply for token in self._specials):
                results += self._tokenize([text], as_text=False)
                continue
            ids, starts, offset = [], [], 0
            for part, as_text in ((opening, False), (message, True), (turn, False), (reply, True)):
                [(part_ids, part_starts)] = self._tokenize([part], as_text=as_text)
                ids += part_ids
                starts += [offset + start for start in part_starts]
                offset += len(part)
            results.append((ids, starts))
        return results

    def _tokenize(self, texts: Sequence[str], *, as_text: bool) -> list[_Tokenized]:
        batch = self._tokenizer(
            list(texts),
            add_special_tokens=False,
            split_special_tokens=as_text,
            return_attention_mask=False,
            return_offsets_mapping=self._has_offsets,
            verbose=False,
        )
        if not self._has_offsets:
            return [(ids, []) for ids in batch["input_ids"]]
        return [
            (ids, [start for start, _ in offsets])
            for ids, offsets in zip(batch["input_ids"], batch["offset_mapping"], strict=True)
        ]


def _last_two_lines(prompt: str) -> tuple[int, int]:
    """Where each starts."""
    last = prompt.rfind("\n") + 1
    return prompt.rfind("\n", 0, max(last - 1, 0)) + 1, last


def _window(prompt: str, start: int, end: int) -> _Window:
    left = max(0, start - _CONTEXT_CHARS)
    return prompt[left : end + _CONTEXT_CHARS], start - left, end - left
