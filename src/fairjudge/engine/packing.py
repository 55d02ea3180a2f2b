"""Decide which tokens a forward pass computes, and where their keys and values go. No tensors.

Every computed token gets a *slot* in a pool of keys and values. A sequence's *path* lists the slot
of each of its tokens, so sequences that share a prefix share those slots.
"""

from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fairjudge.core.arrays import Ints
from fairjudge.engine.tokens import shared_length

# Each sequence yields a row of logits as wide as the vocabulary.
MAX_SEQUENCES_A_PASS = 512


@dataclass(frozen=True)
class Request:
    """Asks for the distribution of the token after `ids`."""

    ids: Ints
    prefix_length: int = 0


@dataclass(frozen=True)
class Pack:
    """The tokens of one forward pass: for each sequence in turn, those not computed before."""

    ids: Ints
    positions: Ints
    slots: Ints
    finals: Ints
    """The place of each sequence's last token."""
    paths: list[Ints]


class Packer:
    """Packs requests, reusing the previous request's path and the most recently used prefixes.

    Sorted requests thus compute each distinct prefix once. Held slots are never written again.
    """

    def __init__(self, kept_tokens: int) -> None:
        self._kept_tokens = kept_tokens
        self._holders = np.zeros(0, np.int32)
        self._prefixes: OrderedDict[bytes, Ints] = OrderedDict()
        self._last_ids: Ints = np.zeros(0, np.int32)
        self._last_path: Ints = np.zeros(0, np.int64)

    def pack(self, requests: Sequence[Request], budget: int) -> Pack:
        """Take requests from the front while their new tokens fit `budget`; always at least one."""
        free = self._free_slots(max(budget, len(requests[0].ids)))
        ids, positions, finals = [], [], []
        paths: list[Ints] = []
        used = 0
        for request in requests[:MAX_SEQUENCES_A_PASS]:
            prefix = request.ids[: request.prefix_length].tobytes()
            known = self._last_path[: shared_length(self._last_ids, request.ids)]
            if len(known) < request.prefix_length:
                known = self._prefixes.get(prefix, known)
            # The last token is always computed: its output is the answer, and outputs are not kept.
            known = known[: len(request.ids) - 1]
            count = len(request.ids) - len(known)
            if paths and used + count > budget:
                break
            path = np.concatenate([known, free[used : used + count]])
            used += count
            ids.append(request.ids[len(known) :])
            positions.append(np.arange(len(known), len(path)))
            paths.append(path)
            finals.append(used - 1)
            self._last_ids, self._last_path = request.ids, path
            if prefix not in self._prefixes:
                self._prefixes[prefix] = path[: request.prefix_length]
                self._holders[self._prefixes[prefix]] += 1
            self._prefixes.move_to_end(prefix)
        return Pack(
            np.concatenate(ids), np.concatenate(positions), free[:used], np.array(finals), paths
        )

    def _free_slots(self, count: int) -> Ints:
        while self._prefixes and np.count_nonzero(self._holders) > self._kept_tokens:
            self._holders[self._prefixes.popitem(last=False)[1]] -= 1
        while True:
            free = self._holders == 0
            free[self._last_path] = False
            if free.sum() >= count:
                return np.flatnonzero(free)[:count]
            self._holders = np.concatenate([self._holders, np.zeros(count, np.int32)])
