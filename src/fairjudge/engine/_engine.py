"""Prompts and labels in, log-probabilities out."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from fairjudge.core._arrays import Floats, Ints
from fairjudge.engine._devices import (
    context_window,
    is_out_of_memory,
    release_memory,
    token_budgets,
)
from fairjudge.engine._packing import MAX_SEQUENCES_A_PASS, Request
from fairjudge.engine._runners import PackedRunner, PlainRunner, Runner
from fairjudge.engine._tokens import PromptEncoder
from fairjudge.errors import InputError, ModelError


class Engine:
    """Scores labels with a causal model, computing shared prefixes once where the model allows."""

    def __init__(
        self, model: Any, encoder: PromptEncoder, *, pass_tokens: int | None = None
    ) -> None:
        self.model = model
        self._encoder = encoder
        self._window = context_window(model.config)
        self._vocabulary = min(
            model.get_input_embeddings().weight.shape[0],
            model.config.get_text_config().vocab_size,
        )
        fitting, kept_tokens = token_budgets(model)
        self.pass_tokens = pass_tokens or fitting
        self.tokens_computed = 0
        self.fallback_reason = _why_not_packed(model, self._vocabulary, self._window)
        """Why prefixes cannot be shared with this model; None if they are."""
        self._runner: Runner = (
            PlainRunner(model) if self.fallback_reason else PackedRunner(model, kept_tokens)
        )

    def __call__(self, prompts: Sequence[str], labels: Sequence[str]) -> Floats:
        """Shape (prompts, labels): the sum over each label's tokens, with no length normalising."""
        requests: dict[bytes, Request] = {}
        terms: list[tuple[int, int, bytes, int]] = []
        for row, encoded in enumerate(self._encoder.encode(prompts, labels)):
            start = encoded.ids.tobytes()
            for column, tail in enumerate(encoded.tails):
                for place, token in enumerate(tail):
                    key = start + np.array(tail[:place], np.int32).tobytes() if place else start
                    if key not in requests:
                        requests[key] = Request(np.frombuffer(key, np.int32), encoded.stem_length)
                    terms.append((row, column, key, token))
        totals = np.zeros((len(prompts), len(labels)))
        if not terms:
            return totals

        # Sorting puts sequences with a common prefix next to each other.
        order = {key: rank for rank, key in enumerate(sorted(requests))}
        rows, columns, keys, tokens = zip(*terms, strict=True)
        targets, target_of = np.unique(tokens, return_inverse=True)
        scores = self._run([requests[key] for key in order], targets)
        np.add.at(totals, (rows, columns), scores[[order[key] for key in keys], target_of])
        if np.isnan(totals).any():
            raise ModelError(
                "The model returned NaN for a label. If it runs in float16, it has probably "
                "overflowed: use --dtype bfloat16 or --dtype float32."
            )
        return totals

    def _run(self, requests: list[Request], targets: Ints) -> Floats:
        self._check(requests, targets)
        parts: list[Floats] = []
        done = 0
        while done < len(requests):
            waiting = requests[done : done + MAX_SEQUENCES_A_PASS]
            try:
                scores, tokens = self._runner.run(waiting, targets, self.pass_tokens)
            except BaseException as error:
                # The pass had claimed slots that it never filled.
                self._runner.forget(shrink=is_out_of_memory(error))
                if not is_out_of_memory(error):
                    raise
            else:
                parts.append(scores)
                done += len(scores)
                self.tokens_computed += tokens
                continue
            self._shrink()
        return np.concatenate(parts)

    def _shrink(self) -> None:
        release_memory()
        if self.pass_tokens == 1:
            raise ModelError(
                "The device ran out of memory on a single prompt. Free its memory, or use a "
                "smaller model, a 16-bit --dtype or a smaller -k."
            )
        self.pass_tokens //= 2

    def _check(self, requests: list[Request], targets: Ints) -> None:
        longest = max(len(request.ids) for request in requests)
        if self._window is not None and longest > self._window:
            raise InputError(
                f"A prompt has {longest:,} tokens, but the model's context window holds "
                f"{self._window:,}. Lower -k, or choose a model with a longer window."
            )
        highest = max(targets.max(), *(request.ids.max() for request in requests))
        if highest >= self._vocabulary:
            raise InputError(
                f"The tokenizer gave token id {highest}, but the model knows only "
                f"{self._vocabulary:,} tokens. Use a folder whose tokenizer matches its weights."
            )


def _why_not_packed(model: Any, vocabulary: int, window: int | None) -> str | None:
    """Compare the packed and the plain pass on a small tree of random tokens."""
    rng = np.random.default_rng(0)
    size = min(12, (window or 36) // 3)
    trunk, *branches = rng.integers(vocabulary, size=(4, size), dtype=np.int32)
    requests = [
        Request(np.concatenate([trunk, b[: size - i]]), size) for i, b in enumerate(branches)
    ]
    targets = np.unique(rng.integers(vocabulary, size=64))
    expected, _ = PlainRunner(model).run(requests, targets, 6 * size)
    try:
        packed = PackedRunner(model, size)
        found = [packed.run(part, targets, 6 * size)[0] for part in (requests[:2], requests[2:])]
        difference = np.abs(np.concatenate(found) - expected).mean()
    except Exception as error:  # An unknown architecture may fail in any way.
        if is_out_of_memory(error):
            raise
        return f"it has {error}" if isinstance(error, NotImplementedError) else repr(error)
    if difference > (1e-3 if model.dtype == torch.float32 else 0.25):
        return f"its log-probabilities moved by {difference:.2g}"
    return None
