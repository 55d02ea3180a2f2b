"""A substitute for a GPU: whole passes on fake CUDA tensors, with shapes and types but no numbers."""

from collections import defaultdict

import numpy as np
import pytest
import torch
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map_only

from fairjudge.engine import attention
from fairjudge.engine.devices import GPU_PASS_TOKENS
from fairjudge.engine.fast_layers import use_fast_layers
from fairjudge.engine.packing import Request
from fairjudge.engine.runners import PackedRunner, PlainRunner
from fairjudge.engine.tokens import PromptEncoder
from tests.support.tiny import make_model, make_tokenizer, prompts

TARGETS, DEPTHS, WIDTH = np.array([5, 7, 9]), [1, 3], 32
FLASH, EFFICIENT = (f"_scaled_dot_product_{kind}_attention" for kind in ("flash", "efficient"))


def like(tensor, device):
    return torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype, device=device)


class WithoutCuda(TorchFunctionMode):
    """Stands in for what a CPU build of torch lacks, and notes the types given to each function."""

    def __init__(self):
        super().__init__()
        self.dtypes = defaultdict(set)

    def __torch_function__(self, function, types, arguments=(), options=None):
        name, options = function.__name__, options or {}
        tensors = [one for one in tree_leaves(arguments) if isinstance(one, torch.Tensor)]
        if name in (FLASH, EFFICIENT, "linear", "lerp_"):
            assert len({(one.device, one.dtype) for one in tensors}) == 1, name
            self.dtypes[name].add(tensors[0].dtype)
        if name == "pin_memory":
            return tensors[0]
        if name == "allclose":
            return True
        if name in ("__getitem__", "__setitem__", "contiguous") and tensors[0].is_cuda:
            assert all(one.is_cuda for one in tensors), name
            found = function(*tree_map_only(torch.Tensor, lambda t: like(t, "cpu"), arguments))
            return None if found is None else like(found, "cuda")
        return function(*arguments, **options)


@pytest.fixture(autouse=True)
def flash_in_16_bits_without_a_mask(monkeypatch):
    def can_use_flash(given):
        return given[3] is None and given[0].dtype != torch.float32

    monkeypatch.setattr(torch.backends.cuda, "SDPAParams", lambda *given: given)
    monkeypatch.setattr(torch.backends.cuda, "can_use_flash_attention", can_use_flash)


def requests(shown):
    encoded = PromptEncoder(make_tokenizer("digits")).encode(prompts(shown, range(10, 14)), "01")
    return [Request(one.ids, one.prefix_length) for one in encoded]


def on_fake_gpu(model, dtype):
    for module in model.modules():
        for name, own in module.named_parameters(recurse=False):
            fake = torch.empty(own.shape, dtype=getattr(torch, dtype), device="cuda")
            setattr(module, name, torch.nn.Parameter(fake, requires_grad=False))
        for name, own in module.named_buffers(recurse=False):
            setattr(module, name, torch.empty(own.shape, dtype=own.dtype, device="cuda"))
    use_fast_layers(model, dtype, model.get_output_embeddings())
    return model


def two_passes(model, dtype, make_runner):
    """The second finds a prefix of the first. Reading any number on the host would raise."""
    first, second = requests([0, 1]), requests([0, 2])
    with FakeTensorMode(), WithoutCuda() as calls:
        runner = make_runner(on_fake_gpu(model, dtype))
        for asked in (first, second):
            found, _ = runner.run(asked, TARGETS, GPU_PASS_TOKENS, DEPTHS)
            assert found.shape == (len(asked), len(TARGETS) + len(DEPTHS) * WIDTH)
            assert found.device.type == "cuda"
            assert found.dtype == torch.float32
    return calls.dtypes


@pytest.mark.parametrize(
    ("family", "config", "dtype", "kernels"),
    [
        ("llama", {}, "bfloat16", {FLASH, EFFICIENT}),
        ("llama", {}, "float32", {EFFICIENT}),
        ("mistral", {"sliding_window": 40}, "float16", {EFFICIENT}),
        ("gemma2", {}, "bfloat16", set()),
    ],
)
def test_packed_passes_keep_every_shape_type_and_device(family, config, dtype, kernels):
    dtypes = two_passes(make_model(family, **config), dtype, lambda m: PackedRunner(m, 10_000))
    assert dtypes.keys() & {FLASH, EFFICIENT} == kernels
    assert all(dtypes[name] == {getattr(torch, dtype)} for name in kernels)
    assert getattr(torch, dtype) in dtypes["linear"]


def test_plain_passes_do_too():
    assert torch.bfloat16 in two_passes(make_model("llama"), "bfloat16", PlainRunner)["linear"]


def test_an_index_left_on_the_host_is_found(monkeypatch):
    monkeypatch.setattr(
        attention, "indices_on", lambda device, array: torch.as_tensor(array).long()
    )
    with pytest.raises((AssertionError, RuntimeError), match=r"[Dd]evice"):
        two_passes(make_model("llama"), "bfloat16", lambda model: PackedRunner(model, 10_000))
