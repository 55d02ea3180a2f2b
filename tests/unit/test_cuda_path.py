"""A substitute for a GPU: the attention kernels of CUDA, written in plain torch."""

import pytest
import torch
from numpy.testing import assert_allclose
from torch.overrides import TorchFunctionMode

from fairjudge.engine import attention, attention_kernels
from fairjudge.engine.engine import Engine
from fairjudge.engine.tokens import PromptEncoder
from tests.support.tiny import make_model, make_tokenizer, normalised, plain_scores, prompts

FLASH = torch.ops.aten._scaled_dot_product_flash_attention
EFFICIENT = torch.ops.aten._scaled_dot_product_efficient_attention


class PlainKernels(TorchFunctionMode):
    """With the real kernels' layouts: aligned rows of the bias, and a padded log-sum-exp."""

    def __init__(self):
        super().__init__()
        self.used = set()

    def __torch_function__(self, function, types, arguments=(), options=None):
        if function not in (FLASH, EFFICIENT):
            return function(*arguments, **options or {})
        self.used.add(function)
        queries, keys, values, bias = (*arguments, None)[:4]
        scores = queries @ keys.mT * options["scale"]
        if bias is not None:
            assert bias.shape == scores.shape
            assert bias.dtype == queries.dtype
            assert all(stride % 16 == 0 for stride in bias.stride()[:-1])
            scores = scores + bias
        padding = -queries.shape[2] % 32 if function is EFFICIENT else 0
        total = torch.nn.functional.pad(scores.logsumexp(-1), (0, padding), value=torch.inf)
        return scores.softmax(-1) @ values, total, None, None


@pytest.fixture
def flash_without_a_mask(monkeypatch):
    monkeypatch.setattr(torch.backends.cuda, "SDPAParams", lambda *given: given)
    monkeypatch.setattr(
        torch.backends.cuda, "can_use_flash_attention", lambda given: given[3] is None
    )


@pytest.mark.usefixtures("flash_without_a_mask")
@pytest.mark.parametrize("window", [None, 40])
def test_the_cuda_branch_gives_the_numbers_of_a_plain_pass(monkeypatch, window):
    def as_on_cuda(queries, keys, values, mask, *, scale, softcap):
        states = (part.transpose(1, 2) for part in (queries, keys, values))
        found = attention_kernels._attend_on_cuda(*states, mask, scale)
        return [part.transpose(1, 2) for part in found]

    monkeypatch.setattr(attention, "attend", as_on_cuda)
    model, tokenizer = make_model("mistral", sliding_window=window), make_tokenizer("digits")
    texts = prompts([0, 1], range(10, 16)) + prompts([0, 2], range(10, 16))
    with PlainKernels() as kernels:
        engine = Engine(model, PromptEncoder(tokenizer))
        found = engine(texts, ["0", "1"])
    assert engine.fallback_reason is None
    assert kernels.used >= ({EFFICIENT} if window else {EFFICIENT, FLASH})
    assert_allclose(normalised(found), plain_scores(model, tokenizer, texts), atol=1e-4)
