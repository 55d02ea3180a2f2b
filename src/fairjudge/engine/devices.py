"""Where a model runs, in what precision, and how much fits there."""

import gc
import os
import shutil
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from fairjudge.core.arrays import Ints
from fairjudge.engine.linear import (
    Int8Linear,
    OneDnnLinear,
    cpu_has_instructions,
    multiplies_rightly,
)
from fairjudge.errors import InputError

_CPU_PASS_TOKENS = 512
_CPU_CACHE_BYTES = 512 * 2**20
GPU_PASS_TOKENS = 16_384
_MAX_KEPT_TOKENS = 200_000
_CPU_SPARE_KEYS = 32
_GPU_SPARE_KEYS = 128
_NVIDIA_DRIVER = Path("/dev/nvidiactl")


def pick_device(wanted: str = "auto") -> str:
    if wanted in ("auto", "cuda") and _cuda_works():
        return "cuda"
    if wanted in ("auto", "mps") and torch.backends.mps.is_available():
        return "mps"
    if wanted not in ("auto", "cpu"):
        raise InputError(
            f"--device {wanted} was asked for, but torch {torch.__version__} can use no such device. "
            "Install a build of torch that supports it, or use --device auto."
        )
    return "cpu"


def _cuda_works() -> bool:
    """Run a kernel, since torch also calls a GPU available that it has no kernels for."""
    try:
        return torch.cuda.is_available() and bool(torch.ones(1, device="cuda"))
    except RuntimeError as error:
        return is_out_of_memory(error)


def why_the_gpu_is_unused() -> str | None:
    """A warning, if this machine has an NVIDIA GPU that torch cannot use."""
    hidden_on_purpose = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    has_gpu = _NVIDIA_DRIVER.exists() or shutil.which("nvidia-smi")  # Windows has only the second.
    if hidden_on_purpose or not has_gpu or _cuda_works():
        return None
    if torch.cuda.is_available():
        cause = f"torch {torch.__version__} has no kernels for it. Older GPUs need its cu126 build"
    elif torch.version.cuda is None:
        cause = f"torch {torch.__version__} was built without CUDA. Install a CUDA build of torch"
    else:
        cause = (
            f"torch {torch.__version__} cannot start CUDA {torch.version.cuda}, most likely because "
            "the driver is too old. Update it, or install torch for the CUDA that nvidia-smi shows"
        )
    return f"This machine has an NVIDIA GPU, but the CPU is used: {cause}."


def pick_dtype(device: str, wanted: str = "auto") -> str:
    """The precision that `--dtype` stands for on this device."""
    if wanted == "int8" and not (device == "cpu" and _cpu_multiplies_in("int8")):
        raise InputError(
            "--dtype int8 needs --device cpu and an x86 processor with AVX2 instructions. "
            "Use --dtype fastest."
        )
    if wanted not in ("auto", "fastest"):
        return wanted
    if device == "cpu":
        return "bfloat16" if wanted == "fastest" and _cpu_multiplies_in("bfloat16") else "float32"
    if device == "mps":
        return "bfloat16" if torch.backends.mps.is_macos_or_newer(14, 0) else "float16"
    return "bfloat16" if torch.cuda.is_bf16_supported(including_emulation=False) else "float16"


def _cpu_multiplies_in(dtype: str) -> bool:
    """Judged by its instructions, not by a timing, so that every run stores under one precision."""
    if not cpu_has_instructions(dtype):
        return False
    return multiplies_rightly(Int8Linear if dtype == "int8" else OneDnnLinear, dtype)


def gpu_memory() -> int:
    """The first GPU's, in bytes."""
    return int(torch.cuda.get_device_properties(0).total_memory)


def placement(device: str, weight_bytes: int) -> str:
    """A `device_map`: one device if the weights leave room to work there, else every GPU."""
    if device == "cuda" and weight_bytes > 0.8 * torch.cuda.mem_get_info(0)[0]:
        return "auto"
    return device


def offloaded_parts(model: Any) -> list[str]:
    """The modules that accelerate found no room for on a GPU."""
    places = getattr(model, "hf_device_map", {})
    return [name for name, place in places.items() if place in ("cpu", "disk") and len(places) > 1]


def keep_freed_memory() -> None:
    """Stop glibc from returning each layer's buffers to the system, which costs a tenth of a pass.

    It keeps twice the largest block that it has seen freed, if that was under 32 MiB.
    """
    torch.empty(31 * 2**20, dtype=torch.uint8)


def context_window(config: Any) -> int | None:
    config = config.get_text_config()
    for name in ("max_position_embeddings", "n_positions", "max_seq_len"):
        if isinstance(window := getattr(config, name, None), int) and window > 0:
            return window
    return None


def rotation_switch(config: Any) -> int | None:
    """The length past which a LongRoPE model rotates every token of a sequence differently."""
    rope = getattr(config.get_text_config(), "rope_parameters", None) or {}
    if rope.get("rope_type") != "longrope":
        return None
    return int(rope["original_max_position_embeddings"])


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


def layer_configs(config: Any) -> list[Any]:
    """One for each layer, since in some models they differ."""
    config = config.get_text_config()
    if config.is_heterogeneous:
        return list(config.per_layer_config)
    return [config] * getattr(config, "num_hidden_layers", 32)


def cache_bytes_per_token(config: Any, dtype: torch.dtype) -> int:
    """The size of one token's keys and values in all layers."""
    numbers = 0
    for layer in layer_configs(config):
        heads = getattr(layer, "num_attention_heads", 1)
        key_heads = getattr(layer, "num_key_value_heads", None) or heads
        width = getattr(layer, "head_dim", None) or getattr(layer, "hidden_size", 4096) // heads
        numbers += 2 * key_heads * width
    return int(numbers * dtype.itemsize)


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
    return 2048 if device == "cuda" else 64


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
