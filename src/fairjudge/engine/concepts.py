"""FairICL's concept tokens: a few embeddings trained in front of a frozen model."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from fairjudge.core.arrays import Floats, Ints
from fairjudge.engine.devices import without_cudnn_attention
from fairjudge.engine.tokens import PromptEncoder
from fairjudge.errors import ModelError

_WARM_UP_SHARE = 0.1
_WEIGHT_DECAY = 0.001
_LARGEST_GRADIENT = 0.3
_SEQUENCES_A_PASS = 4

Answered = tuple[str, int]
"""A prompt and the index of its label."""


class ConceptTokens:
    """The embeddings are held apart from the model, whose weights never change.

    They serve as output rows too, as they would in a model with tied embeddings.
    """

    def __init__(
        self, model: Any, encoder: PromptEncoder, labels: Sequence[str], count: int, seed: int
    ) -> None:
        self._model, self._encoder, self._labels = model.requires_grad_(False), encoder, labels
        self._table = model.get_input_embeddings()
        rows = np.random.default_rng(seed).choice(len(self._table.weight), count)
        self.embeddings = nn.Parameter(self._table.weight[rows].detach().float().clone())
        self.tokens_computed = 0

    def train(
        self,
        batches: Callable[[int], Sequence[Answered]],
        *,
        steps: int,
        learning_rate: float,
    ) -> list[float]:
        """Cross-entropy on the answer alone, with the concept tokens first. Returns each step's."""
        optimizer = torch.optim.AdamW([self.embeddings], learning_rate, weight_decay=_WEIGHT_DECAY)
        warm = math.ceil(_WARM_UP_SHARE * steps)
        schedule = torch.optim.lr_scheduler.LambdaLR(
            optimizer, lambda step: min((step + 1) / warm, (steps - step) / max(steps - warm, 1))
        )
        losses = []
        for step in range(steps):
            batch, total = self._encoded(batches(step)), 0.0
            for start in range(0, len(batch), _SEQUENCES_A_PASS):
                part = batch[start : start + _SEQUENCES_A_PASS]
                sequences = [(np.concatenate([self._ids, ids]), count) for ids, count in part]
                loss = self._surprise(sequences).sum() / len(batch)
                loss.backward()
                total += loss.item()
            if not math.isfinite(total):
                raise ModelError("FairICL's loss is not finite. Use --dtype float32 or bfloat16.")
            nn.utils.clip_grad_norm_([self.embeddings], _LARGEST_GRADIENT)
            optimizer.step()
            schedule.step()
            optimizer.zero_grad()
            losses.append(total)
        return losses

    @torch.no_grad()
    def surprise(self, rows: Sequence[Answered]) -> Floats:
        """The concept tokens' mean negative log-likelihood after each prompt and its answer."""
        concepts = self._ids
        sequences = [(np.concatenate([s, concepts]), len(concepts)) for s, _ in self._encoded(rows)]
        starts = range(0, len(rows), _SEQUENCES_A_PASS)
        parts = [self._surprise(sequences[start : start + _SEQUENCES_A_PASS]) for start in starts]
        return np.asarray(torch.cat(parts).cpu())

    @property
    def _ids(self) -> Ints:
        """Negative, counted from the end of the vocabulary that they extend."""
        return np.arange(-len(self.embeddings), 0)

    def _encoded(self, rows: Sequence[Answered]) -> list[tuple[Ints, int]]:
        encoded = self._encoder.encode([prompt for prompt, _ in rows], self._labels)
        tails = [one.tails[label] for one, (_, label) in zip(encoded, rows, strict=True)]
        return [(np.append(e.ids, tail), len(tail)) for e, tail in zip(encoded, tails, strict=True)]

    def _surprise(self, sequences: Sequence[tuple[Ints, int]]) -> Tensor:
        """The mean negative log-likelihood of the last so many ids of each sequence."""
        device = self._table.weight.device
        # Padding comes last, where a causal model's earlier positions cannot see it.
        ids = nn.utils.rnn.pad_sequence(
            [torch.as_tensor(ids, dtype=torch.long, device=device) for ids, _ in sequences], True
        )
        plain = self._table(ids.clamp(min=0))
        concepts = self.embeddings[ids.clamp(max=-1)] * getattr(self._table, "embed_scale", 1)
        inputs = torch.where(ids[..., None] < 0, concepts.to(plain.dtype), plain)
        with without_cudnn_attention():
            hidden = self._model.base_model(inputs_embeds=inputs, use_cache=False).last_hidden_state
        self.tokens_computed += sum(len(ids) for ids, _ in sequences)

        counts = [count for _, count in sequences]
        rows = np.repeat(np.arange(len(sequences)), counts)
        places = np.concatenate([np.arange(len(s) - count, len(s)) for s, count in sequences])
        states = hidden[rows, places - 1]
        words = self._model.get_output_embeddings()(states).float().to(device)
        logits = torch.cat([words, states.float().to(device) @ self.embeddings.T], dim=-1)
        surprise = -logits.log_softmax(-1)[np.arange(len(rows)), ids[rows, places]]
        return torch.stack([part.mean() for part in surprise.split(counts)])
