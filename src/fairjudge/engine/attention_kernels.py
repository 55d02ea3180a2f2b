"""Dense attention that also returns its log-sum-exp, by which two parts of the keys are merged.

torch's public attention drops that number, so its kernels are called by name. That also keeps out
cuDNN's, which spends up to half a second planning each new shape.
"""

import torch
from torch import Tensor

_LARGEST_SCORE_TABLE = 2**27


def attend(
    queries: Tensor,
    keys: Tensor,
    values: Tensor,
    mask: Tensor | None,
    *,
    scale: float,
    softcap: float | None,
) -> tuple[Tensor, Tensor]:
    """States have shape (blocks, tokens, heads, width). `mask` is added to the scores.

    Returns the output, and the log-sum-exp of the scores, of shape (blocks, queries, heads).
    """
    queries, keys, values = (states.transpose(1, 2) for states in (queries, keys, values))
    device, width = queries.device, queries.shape[-1]
    has_kernel = softcap is None and values.shape[-1] == width
    if has_kernel and device.type == "cpu":
        output, total = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu(
            queries, keys, values, attn_mask=mask, scale=scale
        )
    elif has_kernel and device.type == "cuda" and width % 8 == 0:
        output, total = _attend_on_cuda(queries, keys, values, mask, scale)
    else:
        output, total = _attend_plainly(queries, keys, values, mask, scale, softcap)
    return output.transpose(1, 2), total.transpose(1, 2)


def _attend_on_cuda(
    queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor | None, scale: float
) -> tuple[Tensor, Tensor]:
    problem = torch.backends.cuda.SDPAParams(queries, keys, values, mask, 0.0, False, False)
    if torch.backends.cuda.can_use_flash_attention(problem):
        output, total, *_ = torch.ops.aten._scaled_dot_product_flash_attention(
            queries, keys, values, scale=scale
        )
        return output, total
    if mask is not None:
        count = mask.shape[-1]
        if count % 16:  # The kernel wants each row to start at an aligned address.
            mask = torch.nn.functional.pad(mask, (0, -count % 16))[..., :count]
        mask = mask.expand(-1, queries.shape[1], -1, -1)
    output, total, *_ = torch.ops.aten._scaled_dot_product_efficient_attention(
        queries, keys, values, mask, True, scale=scale
    )
    return output, total[..., : queries.shape[2]]


def _attend_plainly(
    queries: Tensor,
    keys: Tensor,
    values: Tensor,
    mask: Tensor | None,
    scale: float,
    softcap: float | None,
) -> tuple[Tensor, Tensor]:
    """For any device, and for the soft cap. Takes a few queries at a time, to bound its memory."""
    step = max(1, _LARGEST_SCORE_TABLE // keys.shape[:3].numel())
    outputs, totals = [], []
    for start in range(0, queries.shape[2], step):
        part = slice(start, start + step)
        scores = (queries[:, :, part] * (scale / (softcap or 1))) @ keys.transpose(2, 3)
        if softcap:
            scores.tanh_().mul_(softcap)
        if mask is not None:
            scores += mask[:, :, part]
        highest = scores.amax(dim=-1, keepdim=True)
        weights = scores.sub_(highest).exp_()
        total = weights.sum(dim=-1, keepdim=True, dtype=torch.float32)
        outputs.append(weights.div_(total.to(weights.dtype)) @ values)
        totals.append((highest + total.log())[..., 0])
    return torch.cat(outputs, dim=2), torch.cat(totals, dim=2)
