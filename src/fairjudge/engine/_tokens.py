"""Prompts and labels as token ids, equal to those of tokenizing each whole prompt."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from fairjudge.core._arrays import Ints
from fairjudge.core._prompts import ChatFrame
from fairjudge.errors import InputError

# A line's ids are remembered together with this many characters on either side of it.
_CONTEXT_CHARS = 24
_MAX_REMEMBERED_LINES = 200_000

_LineKey = tuple[int, str]
Tails = tuple[tuple[int, ...], ...]


@dataclass(frozen=True)
class Encoded:
    ids: Ints
    """The prompt, and whatever all labels start with, such as a space token."""
    stem_length: int
    """How many of the ids come before the last line. Other queries will share them."""
    tails: Tails
    """The remaining ids of each label."""


def shared_length(first: Ints, second: Ints) -> int:
    length = min(len(first), len(second))
    differs = first[:length] != second[:length]
    return int(differs.argmax()) if differs.any() else length


def leading_ids(tokenizer: Any) -> list[int]:
    """What the tokenizer puts before any text: a BOS token, or nothing."""
    bare = tokenizer("a", add_special_tokens=False)["input_ids"]
    full = tokenizer("a")["input_ids"]
    return list(full[: full.index(bare[0])]) if bare and bare[0] in full else []


class PromptEncoder:
    """Tokenizes `prompt + " " + label`, so that a label has the ids it has in a demonstration.

    A search sends the same few thousand lines in hundreds of thousands of prompts. A prompt with a
    line not yet seen among these neighbours is tokenized whole and its ids are cut at the line
    breaks; other prompts are put together from the cuts. One such prompt in each call is checked
    against the tokenizer, and a difference switches the shortcut off for good.
    """

    def __init__(self, tokenizer: Any, frame: ChatFrame | None = None) -> None:
        self._tokenizer = tokenizer
        self._frame = frame or ChatFrame()
        self._leading = leading_ids(tokenizer)
        self._specials = set(tokenizer.all_special_tokens) | {
            token.content for token in tokenizer.added_tokens_decoder.values() if token.special
        }
        self._has_offsets = self._reuse_lines = bool(tokenizer.is_fast)
        self._labels: tuple[str, ...] = ()
        self._lines: dict[_LineKey, Ints] = {}
        self._last_lines: dict[_LineKey, tuple[Ints, Tails]] = {}

    def count(self, texts: Sequence[str]) -> list[int]:
        """Tokens in each text, taken alone."""
        return [
            len(ids)
            for start in range(0, len(texts), 2048)
            for ids, _ in self._tokenize(texts[start : start + 2048], as_text=True)
        ]

    def encode(self, prompts: Sequence[str], labels: Sequence[str]) -> list[Encoded]:
        remembered = len(self._lines) + len(self._last_lines)
        if tuple(labels) != self._labels or remembered > _MAX_REMEMBERED_LINES:
            self._labels, self._lines, self._last_lines = tuple(labels), {}, {}
        if not self._reuse_lines:
            return [self._encode_whole(prompt)[0] for prompt in prompts]

        encoded, assembled = [], None
        for prompt in prompts:
            starts = _line_starts(prompt)
            keys = _line_keys(prompt, starts)
            one = self._assemble(keys)
            if one is None:
                one = self._learn(prompt, starts, keys)
            else:
                assembled = prompt, one
            encoded.append(one)
        if assembled and not _same(self._encode_whole(assembled[0])[0], assembled[1]):
            self._reuse_lines = False
            return self.encode(prompts, labels)
        return encoded

    def _assemble(self, keys: list[_LineKey]) -> Encoded | None:
        try:
            last, tails = self._last_lines[keys[-1]]
            ids = np.concatenate([*(self._lines[key] for key in keys[:-1]), last])
        except KeyError:
            return None
        return Encoded(ids, len(ids) - len(last), tails)

    def _learn(self, prompt: str, starts: list[int], keys: list[_LineKey]) -> Encoded:
        whole, token_starts = self._encode_whole(prompt)
        cuts = np.minimum(np.searchsorted(token_starts, starts), len(whole.ids))
        for key, (start, end) in zip(keys, pairwise(cuts), strict=False):
            if key not in self._lines:
                self._lines[key] = whole.ids[start:end].copy()
        self._last_lines[keys[-1]] = whole.ids[cuts[-1] :].copy(), whole.tails
        return whole

    def _encode_whole(self, prompt: str) -> tuple[Encoded, Ints]:
        """Also returns the character at which each token starts."""
        # If one label's ids begin another's (1, 10), the line break that ends a demonstration is
        # scored too: otherwise the shorter label could never lose.
        for ending in ("", "\n"):
            variants = self._tokenize_prompts([f"{prompt} {x}{ending}" for x in self._labels])
            rows = [np.array(self._leading + ids, np.int32) for ids, _ in variants]
            shared = min((shared_length(rows[0], row) for row in rows[1:]), default=0)
            tails = tuple(tuple(row[shared:].tolist()) for row in rows)
            nested = any(
                i != j and longer[: len(tail)] == tail
                for i, tail in enumerate(tails)
                for j, longer in enumerate(tails)
            )
            if shared and not nested:
                starts = np.array([0] * len(self._leading) + variants[0][1], np.int64)
                stem = min(int(np.searchsorted(starts, prompt.rfind("\n") + 1)), shared)
                return Encoded(rows[0][:shared], stem if self._has_offsets else 0, tails), starts
        raise InputError(
            f"The model's tokenizer cannot tell the labels {list(self._labels)} apart after the "
            "answer cue. Choose another model."
        )

    def _tokenize_prompts(self, texts: list[str]) -> list[tuple[list[int], list[int]]]:
        """Control tokens count only inside the chat frame; anywhere else they are plain text."""
        opening, turn = self._frame.opening, self._frame.turn
        if not turn:
            return self._tokenize(texts, as_text=True)
        results = []
        for text in texts:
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

    def _tokenize(
        self, texts: Sequence[str], *, as_text: bool
    ) -> list[tuple[list[int], list[int]]]:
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


def _line_starts(prompt: str) -> list[int]:
    starts = [0]
    while start := prompt.find("\n", starts[-1]) + 1:
        starts.append(start)
    return starts


def _line_keys(prompt: str, starts: list[int]) -> list[_LineKey]:
    return [
        (min(start, _CONTEXT_CHARS), prompt[max(0, start - _CONTEXT_CHARS) : end + _CONTEXT_CHARS])
        for start, end in pairwise([*starts, len(prompt)])
    ]


def _same(first: Encoded, second: Encoded) -> bool:
    return first.tails == second.tails and np.array_equal(first.ids, second.ids)
