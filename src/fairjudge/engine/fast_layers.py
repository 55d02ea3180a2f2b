"""Rebuild a loaded model around the fastest matrix products, with float32 between them.

A 16-bit model thus keeps its residual stream, its norms and its rotation in float32, which is where
most of its rounding error came from.
"""

from typing import Any

import torch
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

from fairjudge.engine.linear import PlainLinear, fastest_layer, narrow_output_dtype

# Their wide outputs go through an activation and straight into the next product.
_FEED_FORWARD_INPUTS = ("gate_proj", "up_proj", "c_fc", "intermediate.dense")


def can_use_fast_layers(model: nn.Module) -> bool:
    """False if it is spread over devices, or has weights that only its own code can multiply."""
    if len({parameter.device for parameter in model.parameters()}) > 1:
        return False
    return all(
        type(module) in (nn.Linear, Conv1D) or isinstance(module, nn.Embedding)
        for module in model.modules()
        if any(parameter.ndim > 1 for parameter in module.parameters(recurse=False))
    )


@torch.no_grad()
def use_fast_layers(model: Any, dtype: str, head: Any = None) -> None:
    """Change `model` in place to multiply in `dtype`. `head` keeps its weight, which others read."""
    device = next(model.parameters()).device.type
    if device != "cpu" and dtype == "float32":
        return
    # By name, so that nothing here keeps a replaced layer's weight in memory.
    for name in [name for name, _ in model.named_modules()]:
        module = model.get_submodule(name)
        if module is head:
            model.set_submodule(name, PlainLinear(module.weight, module.bias))
        elif isinstance(module, nn.Linear | Conv1D):
            model.set_submodule(name, _linear_for(module, name, device, dtype))
        elif isinstance(module, nn.Embedding):
            module.register_forward_hook(_as_float32)
        elif type(module).__name__ == "DisentangledSelfAttention":
            module.register_forward_pre_hook(_only_distances_in_use, with_kwargs=True)
        else:
            for parameter in module.parameters(recurse=False):
                parameter.data = parameter.data.float()
            if device == "cuda" and (fused := _fused_norm(module)):
                model.set_submodule(name, fused)


def _linear_for(module: Any, name: str, device: str, dtype: str) -> nn.Module:
    weight = module.weight.detach().T if isinstance(module, Conv1D) else module.weight.detach()
    bias = None if module.bias is None else module.bias.detach()
    if dtype == "bfloat16":  # An embedder's weights are loaded in float32.
        weight, bias = weight.bfloat16(), None if bias is None else bias.bfloat16()
    layer = fastest_layer(device, dtype)(weight, bias)
    if name.endswith(_FEED_FORWARD_INPUTS) and dtype in ("bfloat16", "int8"):
        layer.output_dtype = narrow_output_dtype(dtype)
    return layer


def _as_float32(module: nn.Module, arguments: Any, output: Tensor) -> Tensor:
    return output.float()


def _only_distances_in_use(module: Any, arguments: Any, keywords: Any) -> tuple[Any, Any]:
    """DeBERTa scores every token against 512 distances. On short texts that is half of its work."""
    distances = keywords.get("rel_embeddings")
    if distances is None or keywords.get("relative_pos") is None:
        return arguments, keywords
    middle = len(distances) // 2
    span = min(int(keywords["relative_pos"].abs().max()) + 1, middle)
    module.pos_ebd_size = span
    return arguments, keywords | {"rel_embeddings": distances[middle - span : middle + span]}


def _fused_norm(module: Any) -> nn.Module | None:
    """torch's one-kernel RMS norm, if `module` is the usual one, written as six."""
    if not (type(module).__name__.endswith("RMSNorm") and hasattr(module, "variance_epsilon")):
        return None
    fused = nn.RMSNorm(module.weight.shape, module.variance_epsilon, device=module.weight.device)
    fused.weight = module.weight
    sample = torch.linspace(-1, 2, len(module.weight), device=module.weight.device)[None]
    return fused if torch.allclose(fused(sample), module(sample), atol=1e-5) else None
