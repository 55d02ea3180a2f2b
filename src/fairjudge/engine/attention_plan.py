"""Split a pack's attention into shared prefixes and what is left. No tensors.

Queries with the same prefix attend to it together, as one large product that needs no mask. The
few keys after it are gathered for each block of queries. This is the decomposition of Hydragen
(Juravsky et al., arXiv 2402.05099).
"""

from dataclasses import dataclass

import numpy as np

from fairjudge.core.arrays import Ints
from fairjudge.engine.packing import Pack
from fairjudge.engine.tokens import shared_length

# Fetching a block's keys costs about as much as this many more queries in the block.
_BLOCK_OVERHEAD = 24
_LARGEST_BLOCK = 128
# CUDA's attention kernel wants a mask's rows aligned.
_KEY_MULTIPLE = 16


@dataclass(frozen=True)
class SharedPrefix:
    queries: slice
    """Consecutive queries, all of which come after the prefix."""
    keys: Ints
    """The prefix's slots, from position 0."""


@dataclass(frozen=True)
class AttentionPlan:
    """Each query sees its shared prefix, if it has one, and its block's keys up to its own."""

    positions: Ints
    """Of each query."""
    prefixes: list[SharedPrefix]
    block_queries: Ints
    """(blocks, size). A short block repeats its last query."""
    block_keys: Ints
    """(blocks, keys): the slots after the prefix, in order. Padding lies beyond every query."""
    first_key_positions: Ints
    """Of each block, which is the length of its prefix."""
    restore: Ints
    """For each query, its place in `block_queries.ravel()`."""


@dataclass(frozen=True)
class _Block:
    """Consecutive queries of one sequence."""

    count: int
    path: Ints
    """The slots of the sequence, up to the last of these queries."""


def plan_attention(pack: Pack, spare_keys: int) -> tuple[AttentionPlan, AttentionPlan]:
    """A plan for all the pack's tokens, and one for each sequence's last token alone.

    A block gathers at most `spare_keys` keys more than a full block has queries. More of them give
    fewer and shorter shared prefixes.
    """
    counts = np.diff(pack.finals, prepend=-1)
    size = _block_size(counts)
    blocks = []
    for count, path in zip(counts.tolist(), pack.paths, strict=True):
        for start in range(len(path) - count, len(path), size):
            end = min(start + size, len(path))
            blocks.append(_Block(end - start, path[:end]))
    finals = [_Block(1, path) for path in pack.paths]
    return (
        _plan(blocks, pack.positions, size + spare_keys),
        _plan(finals, pack.positions[pack.finals], size + spare_keys),
    )


def _block_size(counts: Ints) -> int:
    """The size that wastes least on padding and on fetching keys."""
    sizes = np.unique(np.minimum(counts, _LARGEST_BLOCK))
    block_counts = np.ceil(counts / sizes[:, None]).sum(axis=1)
    return int(sizes[np.argmin(block_counts * (sizes + _BLOCK_OVERHEAD))])


def _groups(blocks: list[_Block], most_keys: int) -> list[tuple[list[_Block], int]]:
    """Runs of blocks and the length of their common prefix, which leaves none over `most_keys`."""
    groups: list[tuple[list[_Block], int]] = []
    longest = 0
    for block in blocks:
        before_queries = block.path[: -block.count]
        if groups:
            members, length = groups[-1]
            length = shared_length(members[0].path[:length], before_queries)
            longest = max(longest, len(block.path))
            if longest - length <= most_keys:
                members.append(block)
                groups[-1] = members, length
                continue
        groups.append(([block], len(before_queries)))
        longest = len(block.path)
    return groups


def _plan(blocks: list[_Block], positions: Ints, most_keys: int) -> AttentionPlan:
    prefixes: list[SharedPrefix] = []
    suffixes: list[Ints] = []
    prefix_lengths: list[int] = []
    start = 0
    for members, length in _groups(blocks, most_keys):
        end = start + sum(block.count for block in members)
        if length:
            prefixes.append(SharedPrefix(slice(start, end), members[0].path[:length]))
        suffixes += [block.path[length:] for block in members]
        prefix_lengths += [length] * len(members)
        start = end

    width = max(map(len, suffixes))
    width += -width % _KEY_MULTIPLE
    # Padding points at a written slot: an unwritten one could hold NaN, which no mask hides.
    keys = np.full((len(blocks), width), suffixes[0][0])
    for row, suffix in zip(keys, suffixes, strict=True):
        row[: len(suffix)] = suffix
    counts = np.array([block.count for block in blocks])
    ends = counts.cumsum()[:, None]
    places = ends - counts[:, None] + np.arange(counts.max())
    return AttentionPlan(
        positions=positions,
        prefixes=prefixes,
        block_queries=np.minimum(places, ends - 1),
        block_keys=keys,
        first_key_positions=np.array(prefix_lengths),
        restore=np.flatnonzero(places < ends),
    )
