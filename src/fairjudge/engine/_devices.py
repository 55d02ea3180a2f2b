"""Where a model runs, in what precision, and how much fits there."""

import gc
import time
from contextlib import AbstractContextManager
from typing import Any

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from fairjudge.core._arrays import Ints
from fairjudge.errors import InputError

_CPU_PASS_TOKENS = 1024
_CPU_CACHE_BYTES = 512 * 2**20
GPU_PASS_TOKENS = 16_384
_MAX_KEPT_TOKENS = 200_000
_CPU_SPARE_KEYS = 32
_GPU_SPARE_KEYS = 128


def pick_device(wanted: str = "auto") -> str:
    present = {
        "cuda": torch.cuda.is_available(),
        "mps": torch.backends.mps.is_available(),
        "cpu": True,
    }
    if wanted == "auto":
        return next(name for name, found in present.items() if found)
    if not present[wanted]:
        raise InputError(
            f"--device {wanted} was asked for, but torch {torch.__version__} finds no such device. "
            "Install a build of torch that supports it, or use --device auto."
        )
    return wanted


def pick_dtype(device: str, wanted: str = "auto") -> str:
    if wanted != "auto":
        return wanted
    if device == "cpu":
        return "float32"
    native = device == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
    return "bfloat16" if native else "float16"


def placement(device: str, weight_bytes: int) -> str:
    """A `device_map`: one device if the weights leave room to work there, else every GPU."""
    if device == "cuda" and weight_bytes > 0.8 * torch.cuda.mem_get_info(0)[0]:
        return "auto"
    return device


def context_window(config: Any) -> int | None:
    config = config.get_text_config()
    for name in ("max_position_embeddings", "n_positions", "max_seq_len"):
        if isinstance(window := getattr(config, name, None), int) and window > 0:
            return window
    return None


def input_device(model: Any) -> torch.device:
    device: torch.device = model.get_input_embeddings().weight.device
    return torch.device("cpu") if device.type == "meta" else device


def indices_on(device: torch.device, array: Ints) -> torch.Tensor:
    """A plain copy to a GPU would wait for all its work, and the host could not run ahead."""
    indices = torch.as_tensor(array, dtype=torch.long)
    if device.type == "cuda":
        return indices.pin_memory().to(device, non_blocking=True)
    return indices.to(device)


def attention_dtype(model: Any) -> torch.dtype:
    """On a CPU, attention is as fast in float32 as in 16 bits, where it causes most of the error."""
    dtype: torch.dtype = model.dtype
    return torch.float32 if input_device(model).type == "cpu" else dtype


def spare_keys(device: torch.device) -> int:
    """For `plan_attention`. A CPU pays for arithmetic, and a GPU for each call."""
    return _CPU_SPARE_KEYS if device.type == "cpu" else _GPU_SPARE_KEYS


def without_cudnn_attention() -> AbstractContextManager[None]:
    """cuDNN plans anew for each shape, and nearly every pass has a new one."""
    others = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
    return sdpa_kernel(others)


def cache_bytes_per_token(config: Any, dtype: torch.dtype) -> int:
    """The size of one token's keys and values in all layers."""
    config = config.get_text_config()
    heads = getattr(config, "num_attention_heads", 1)
    key_heads = getattr(config, "num_key_value_heads", None) or heads
    width = getattr(config, "head_dim", None) or getattr(config, "hidden_size", 4096) // heads
    return int(2 * getattr(config, "num_hidden_layers", 32) * key_heads * width * dtype.itemsize)


def token_budgets(model: Any) -> tuple[int, int]:
    """Tokens in one pass, and tokens whose keys and values are kept between passes."""
    token_bytes = cache_bytes_per_token(model.config, attention_dtype(model))
    gpus = {p.device for p in model.parameters() if p.device.type == "cuda"}
    if not gpus:
        return _CPU_PASS_TOKENS, min(_CPU_CACHE_BYTES // token_bytes, _MAX_KEPT_TOKENS)
    free = min(torch.cuda.mem_get_info(gpu)[0] for gpu in gpus) * len(gpus)
    return GPU_PASS_TOKENS, min(free // 4 // token_bytes, _MAX_KEPT_TOKENS)


def call_size(device: str) -> int:
    """Prompts in a call: enough to keep the device busy, few enough that a kill loses little."""
    return 768 if device == "cuda" else 64


def is_out_of_memory(error: BaseException) -> bool:
    """CUDA has an error class for it; MPS and the CPU only have wording."""
    if isinstance(error, torch.OutOfMemoryError | MemoryError):
        return True
    phrases = ("out of memory", "can't allocate memory")
    return isinstance(error, RuntimeError) and any(phrase in str(error) for phrase in phrases)


def release_memory() -> None:
    gc.collect()
    if torch.cuda.is_available():
        torch.cuda.empty_cache()
    elif torch.backends.mps.is_available():
        torch.mps.empty_cache()


def matmul_rate(device: str, dtype: str, seconds: float = 0.2) -> float:
    """The best rate seen for a large matrix product, in floating-point operations a second."""
    size = 8192 if device == "cuda" else 1024 if dtype == "float32" or device == "mps" else 256
    matrix = torch.randn(size, size, device=device, dtype=getattr(torch, dtype))
    product = torch.empty_like(matrix)
    times: list[float] = []
    while len(times) < 3 or sum(times[1:]) < seconds:
        start = time.perf_counter()
        torch.mm(matrix, matrix.T, out=product)[0, 0].item()
        times.append(time.perf_counter() - start)
    return 2 * size**3 / min(times)
