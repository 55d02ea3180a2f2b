"""Linear layers that take and give float32, whatever precision they multiply in.

oneDNN ships inside torch. On AMD processors it is far faster than MKL, which torch uses for float32,
and it can lay a weight out once instead of for every product. Its operators are private, so
`fastest_layer` checks that they exist, agree with the plain product and beat it.
"""

import math
import time
from collections.abc import Callable
from functools import cache, lru_cache

import torch
from torch import Tensor, nn
from torch.nn import functional

_TYPICAL_ROWS = 512
_LARGEST_ROTATION = 128
# Without one of these a precision is emulated, and slower than float32. "bf16" is Arm's.
_INSTRUCTIONS = {
    "bfloat16": ("avx512_bf16", "amx_bf16", "bf16"),
    "int8": ("avx2",),
}
# Without one of these, pairs of 8-bit products are added in 16 bits, which large ones overflow.
_WIDE_SUMS = ("avx512_vnni", "avx_vnni", "amx_int8")


class PlainLinear(nn.Module):
    """torch's own product, in the precision of `weight` (outputs, inputs), on any device."""

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        super().__init__()
        self.weight = nn.Parameter(weight, requires_grad=False)
        self.bias = None if bias is None else nn.Parameter(bias, requires_grad=False)
        self.output_dtype = torch.float32

    def forward(self, inputs: Tensor) -> Tensor:
        output = functional.linear(inputs.to(self.weight.dtype), self.weight, self.bias)
        return output.to(self.output_dtype)


class OneDnnLinear(nn.Module):
    """Holds the weight in oneDNN's layout only, so that the model takes no more memory."""

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        super().__init__()
        self.weight = torch.ops.mkldnn._reorder_linear_weight(weight.contiguous(), _TYPICAL_ROWS)
        self.bias = bias
        self.output_dtype = torch.float32

    def forward(self, inputs: Tensor) -> Tensor:
        inputs = inputs.to(self.weight.dtype)
        if inputs.requires_grad:  # FairICL trains through the model, and oneDNN has no gradient.
            output = functional.linear(inputs, self.weight.to_dense(), self.bias)
        else:
            output = torch.ops.mkldnn._linear_pointwise(
                inputs, self.weight, self.bias, "none", [], ""
            )
        return output.to(self.output_dtype)


class Int8Linear(nn.Module):
    """Multiplies 8-bit integers, with a scale for each row of the weight and of the input.

    A few huge inputs would use up the whole range. So inputs and weights are first rotated alike,
    which spreads those over their neighbours and leaves the product unchanged (Ashkboos et al.,
    QuaRot, arXiv 2404.00456).
    """

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        super().__init__()
        rotated = _rotated(weight.float()) / _rotation_size(weight)
        integers, scales = _to_int8(rotated, 126 if _cpu_has(_WIDE_SUMS) else 90)
        self._packed = torch.ops.onednn.qlinear_prepack(integers, [_TYPICAL_ROWS, weight.shape[1]])
        self._scales = scales[:, 0]
        self._zero_points = torch.zeros(len(weight), dtype=torch.long)
        self.bias = None if bias is None else bias.float()
        self.output_dtype = torch.float32

    def forward(self, inputs: Tensor) -> Tensor:
        unsigned, scales = _as_bytes(inputs, inputs.sum().item())
        output: Tensor = torch.ops.onednn.qlinear_pointwise(
            *(unsigned, 1.0, 128),
            *(self._packed, self._scales, self._zero_points, None),
            *(1.0, 0, self.output_dtype, "none", [], ""),
        )
        output *= scales.to(output.dtype)
        if self.bias is not None:
            output += self.bias
        return output


# A layer's queries, keys and values are made from one input, and so are its two wide products.
@lru_cache(maxsize=1)
def _as_bytes(inputs: Tensor, total: float) -> tuple[Tensor, Tensor]:
    """Rotated and unsigned, which oneDNN is fastest on, with each row's scale.

    By its `total`, the cache notices an input that was changed in place.
    """
    # Not 127, which rounding in bfloat16 could carry past the largest integer.
    integers, scales = _to_int8(_rotated(inputs.to(narrowest_float())), 126)
    return integers.view(torch.uint8).bitwise_xor_(128), scales  # Flipping the sign bit adds 128.


def _rotation_size(rows: Tensor) -> int:
    """A narrow layer gets a small rotation, which would otherwise cost half of what is saved."""
    width = rows.shape[-1]
    return math.gcd(width, min(max(1 << (width // 32).bit_length(), 32), _LARGEST_ROTATION))


def _rotated(rows: Tensor) -> Tensor:
    size = _rotation_size(rows)
    return (rows.reshape(-1, size) @ _hadamard(size).to(rows.dtype)).view(rows.shape)


def narrowest_float() -> torch.dtype:
    """For the work around an 8-bit product. Emulated bfloat16 would cost more than that saves."""
    return torch.bfloat16 if cpu_has_instructions("bfloat16") else torch.float32


def cpu_has_instructions(dtype: str) -> bool:
    return _cpu_has(_INSTRUCTIONS[dtype])


def _cpu_has(any_of: tuple[str, ...]) -> bool:
    capabilities = torch.cpu.get_capabilities()
    return any(capabilities.get(name) for name in any_of)


@cache
def _hadamard(size: int) -> Tensor:
    """A matrix of 1 and -1 whose square is `size` times the identity. `size` is a power of two."""
    matrix = torch.ones(1, 1)
    while len(matrix) < size:
        matrix = torch.kron(torch.tensor([[1.0, 1.0], [1.0, -1.0]]), matrix)
    return matrix


def _to_int8(rows: Tensor, most: int) -> tuple[Tensor, Tensor]:
    """Integers, and each row's scale. Overwrites `rows`."""
    largest = torch.maximum(rows.amax(dim=-1, keepdim=True), -rows.amin(dim=-1, keepdim=True))
    stretch = most / largest.clamp(min=1e-20)
    return rows.mul_(stretch).round_().to(torch.int8), 1 / stretch.float()


LinearLayer = PlainLinear | OneDnnLinear | Int8Linear


@cache
def fastest_layer(device: str, dtype: str) -> type[LinearLayer]:
    """The kind of layer that multiplies fastest in `dtype` on this machine."""
    if dtype == "int8":
        return Int8Linear
    if device != "cpu" or not multiplies_rightly(OneDnnLinear, dtype):
        return PlainLinear
    plain, one_dnn = (_product(kind, device, dtype, 512) for kind in (PlainLinear, OneDnnLinear))
    # Taking turns, so that other load on the machine slows both alike.
    times = [(_seconds(plain), _seconds(one_dnn)) for _ in range(8)]
    plain_best, one_dnn_best = map(min, zip(*times, strict=True))
    # On a tie oneDNN wins: it gains more with few rows or many threads.
    return OneDnnLinear if one_dnn_best < 1.05 * plain_best else PlainLinear


def multiplies_rightly(kind: type[LinearLayer], dtype: str) -> bool:
    """Whether this kind of layer runs on this CPU, and agrees with a product in float32."""
    generator = torch.Generator().manual_seed(0)
    weight, inputs = torch.randn(2, 64, 256, generator=generator).to(weight_dtype(dtype))
    bias = weight[:, 0].contiguous()
    expected = functional.linear(inputs.float(), weight.float(), bias.float())
    try:
        error = (kind(weight, bias)(inputs.float()) - expected).norm() / expected.norm()
    except (AttributeError, RuntimeError, TypeError):
        return False
    return bool(error < (1e-5 if dtype == "float32" else 0.02))


def weight_dtype(dtype: str) -> torch.dtype:
    """The precision in which weights are loaded for a `--dtype`."""
    loaded: torch.dtype = torch.bfloat16 if dtype == "int8" else getattr(torch, dtype)
    return loaded


def narrow_output_dtype(dtype: str) -> torch.dtype:
    """What a layer gives for a `--dtype`, where its output need not be float32."""
    return narrowest_float() if dtype == "int8" else weight_dtype(dtype)


def matmul_rate(device: str, dtype: str, seconds: float = 0.2) -> float:
    """The best rate seen for a large product by the fastest layer, in operations a second."""
    size = 8192 if device == "cuda" else 1024
    if device == "cpu" and dtype == "float16":
        size = 256  # Most processors emulate it, very slowly.
    product = _product(fastest_layer(device, dtype), device, dtype, size)
    times: list[float] = []
    while len(times) < 3 or sum(times[1:]) < seconds:
        times.append(_seconds(product))
    return 2 * size**3 / min(times)


def _product(kind: type[LinearLayer], device: str, dtype: str, size: int) -> Callable[[], Tensor]:
    generator = torch.Generator(device).manual_seed(0)
    matrix = torch.randn(size, size, device=device, generator=generator).to(weight_dtype(dtype))
    layer = kind(matrix, None)
    layer.output_dtype = narrow_output_dtype(dtype)
    return lambda: layer(matrix)


def _seconds(product: Callable[[], Tensor]) -> float:
    start = time.perf_counter()
    product()[0, 0].item()
    return time.perf_counter() - start
