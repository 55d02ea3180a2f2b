"""Attention over a pack, plugged into transformers in place of the model's own."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from transformers import AttentionInterface

from fairjudge.core._arrays import Ints
from fairjudge.engine._packing import Blocks, Pack

_NAME = "fairjudge_packed"


class KeyValuePool:
    """Keys and values by slot, for each layer on that layer's device."""

    def __init__(self) -> None:
        self._layers: dict[tuple[int, str], Tensor] = {}

    def write(self, name: tuple[int, str], slots: Tensor, states: Tensor, needed: int) -> Tensor:
        """Store `states` (tokens, heads, width); return the whole pool (slots, heads, width)."""
        pool = self._layers.get(name)
        if pool is None or len(pool) < needed:
            grown = states.new_empty((needed + needed // 2, *states.shape[1:]))
            if pool is not None:
                grown[: len(pool)] = pool
            pool = self._layers[name] = grown
        return pool.index_copy_(0, slots, states)


class PackedAttention:
    """One forward pass's attention. Index tensors and masks are made once for each device."""

    def __init__(self, pack: Pack, pool: KeyValuePool, layer_count: int) -> None:
        self._pack = pack
        self._pool = pool
        self._layer_count = layer_count
        self._slots_needed = int(pack.slots.max()) + 1
        self._blocks = {False: pack.all_blocks(), True: pack.final_blocks()}
        self._made: dict[tuple[Any, ...], Tensor] = {}
        self.layers_run = 0

    def __call__(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        *,
        scale: float | None,
        window: int | None,
        softcap: float | None,
    ) -> Tensor:
        """(1, heads, tokens, width) in, (1, tokens, heads, width) out, as transformers has them."""
        layer, device = self.layers_run, query.device
        self.layers_run += 1
        last = self.layers_run == self._layer_count
        blocks = self._blocks[last]
        count, size = blocks.queries.shape
        heads, key_heads = query.shape[1], key.shape[1]
        sharing = heads // key_heads

        def gather(name: str, states: Tensor) -> Tensor:
            slots = self._tensor(self._pack.slots, device)
            pool = self._pool.write((layer, name), slots, states[0].transpose(0, 1), needed)
            rows = pool.index_select(0, self._tensor(blocks.keys, device))
            return rows.view(count, -1, *pool.shape[1:]).transpose(1, 2)

        needed = self._slots_needed
        keys, values = gather("keys", key), gather("values", value)
        # Query heads that share a key head are stacked as extra queries, so keys are not repeated.
        queries = query[0].transpose(0, 1).index_select(0, self._tensor(blocks.queries, device))
        queries = queries.view(count, size, key_heads, sharing, -1).permute(0, 2, 1, 3, 4)
        queries = queries.reshape(count, key_heads, size * sharing, -1)
        mask = self._mask(blocks, window, sharing, queries)

        if softcap is None:
            mixed = functional.scaled_dot_product_attention(
                queries, keys, values, mask, scale=scale
            )
        else:
            scale = queries.shape[-1] ** -0.5 if scale is None else scale
            scores = (queries @ keys.transpose(2, 3)).mul_(scale / softcap).tanh_().mul_(softcap)
            mixed = scores.add_(mask).softmax(-1, dtype=torch.float32).to(values.dtype) @ values

        mixed = mixed.reshape(count, key_heads, size, sharing, -1).permute(0, 2, 1, 3, 4)
        mixed = mixed.reshape(count * size, heads, -1)
        if last:
            output = mixed.new_zeros((query.shape[2], *mixed.shape[1:]))
            return output.index_copy_(0, self._tensor(self._pack.finals, device), mixed)[None]
        return mixed.index_select(0, self._tensor(blocks.restore, device))[None]

    def _tensor(self, array: Ints, device: torch.device) -> Tensor:
        key = (id(array), device)
        if key not in self._made:
            self._made[key] = torch.as_tensor(array.ravel(), dtype=torch.long, device=device)
        return self._made[key]

    def _mask(self, blocks: Blocks, window: int | None, sharing: int, like: Tensor) -> Tensor:
        key = (id(blocks), window, sharing, like.device)
        if key not in self._made:
            positions = torch.as_tensor(self._pack.positions[blocks.queries], device=like.device)
            positions = positions.repeat_interleave(sharing, dim=1)[:, None, :, None]
            key_positions = torch.arange(blocks.keys.shape[1], device=like.device)
            hidden = key_positions > positions
            if window is not None:
                hidden |= key_positions <= positions - window
            self._made[key] = like.new_zeros(hidden.shape).masked_fill_(hidden, -torch.inf)
        return self._made[key]


_ACTIVE: ContextVar[PackedAttention] = ContextVar("packed_attention")


def _attend(
    module: Any, query: Tensor, key: Tensor, value: Tensor, *_: Any, **options: Any
) -> tuple[Tensor, None]:
    attention = _ACTIVE.get()
    window = options.get("sliding_window") or _configured_window(module, attention.layers_run)
    output = attention(
        query,
        key,
        value,
        scale=options.get("scaling"),
        window=window,
        softcap=options.get("softcap"),
    )
    return output, None


def _configured_window(module: Any, layer: int) -> int | None:
    """The window of a model that applies it only through the mask, which a pack replaces."""
    config = getattr(module, "config", None)
    kinds = getattr(config, "layer_types", None)
    if kinds and kinds[layer] not in ("full_attention", "sliding_attention"):
        raise NotImplementedError(f"layers of type {kinds[layer]}")
    if kinds and kinds[layer] == "full_attention":
        return None
    return getattr(config, "sliding_window", None) or None


AttentionInterface.register(_NAME, _attend)


@contextmanager
def attending(model: Any, attention: PackedAttention) -> Iterator[None]:
    """Run `model` with `attention`; outside the block the model is as it was."""
    own = model.config._attn_implementation
    token = _ACTIVE.set(attention)
    model.config._attn_implementation = _NAME
    try:
        yield
    finally:
        model.config._attn_implementation = own
        _ACTIVE.reset(token)
