"""Rounds a floating ``[N, K]`` weight to each scheme's codes and scales."""

import torch
import torch.nn.functional as F
from torch import Tensor

from cutlass_ext._functions import Scheme

_GROUP = 128
_LARGEST_NIBBLE = 15
# The bfloat16 kernels multiply a step by 64, which must not overflow.
_LARGEST_IN_GROUP = 2.0**124
# Bounds the float32 temporaries, which for a whole layer would be several times its size.
_CHUNK_ELEMENTS = 1 << 22


def is_finite(weight: Tensor) -> bool:
    """In float32, where the rounding is done."""
    if weight.is_meta or weight.numel() == 0:
        return True
    return bool(torch.stack(weight.detach().aminmax()).float().isfinite().all())


# A backward pass could not save tensors that were made in inference mode.
@torch.inference_mode(False)
def round_weight(weight: Tensor, scheme: Scheme) -> tuple[Tensor, Tensor]:
    """The codes and scales that ``quantized_linear`` takes, on the weight's device."""
    weight = weight.detach()
    rows, columns = weight.shape
    if scheme == "w4a16":
        groups = -(-columns // _GROUP)
        codes = weight.new_empty(rows, groups * _GROUP // 2, dtype=torch.uint8)
        scale = weight.new_empty(groups, rows, 2, dtype=torch.bfloat16)
    else:
        dtype = torch.float8_e4m3fn if scheme == "fp8" else torch.int8
        codes = weight.new_empty(rows, columns, dtype=dtype)
        scale = weight.new_ones(rows, dtype=torch.float32)
    if weight.is_meta or columns == 0:
        return codes, scale
    step = max(1, _CHUNK_ELEMENTS // columns)
    for start in range(0, rows, step):
        chunk = slice(start, start + step)
        values = weight[chunk].to(torch.float32, memory_format=torch.contiguous_format, copy=True)
        if scheme == "w4a16":
            codes[chunk], scale[:, chunk] = _round_groups(values)
        else:
            codes[chunk], scale[chunk] = _round_rows(values, codes.dtype)
    return codes, scale


def _round_rows(values: Tensor, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    limit = torch.finfo(dtype).max if dtype.is_floating_point else torch.iinfo(dtype).max
    # A float32 weight is also dequantised to bfloat16, whose range ends half a step earlier.
    largest = values.abs().amax(1).clamp(max=torch.finfo(torch.bfloat16).max)
    scale = _step(largest.double(), limit, torch.float32)
    values.div_(scale[:, None]).clamp_(-limit, limit)
    return (values if dtype.is_floating_point else values.round_()).to(dtype), scale


def _round_groups(values: Tensor) -> tuple[Tensor, Tensor]:
    values.clamp_(-_LARGEST_IN_GROUP, _LARGEST_IN_GROUP)
    groups = F.pad(values, (0, -values.shape[1] % _GROUP)).unflatten(1, (-1, _GROUP))
    # The range takes in zero, since the zero point is one of the codes.
    low, high = groups.amin(2).clamp(max=0), groups.amax(2).clamp(min=0)
    step = _step(high.double() - low.double(), _LARGEST_NIBBLE, torch.bfloat16)
    step = _widen_to_fit_float16(step, high.maximum(-low))
    zero = (low.abs() / step).round().clamp(max=_LARGEST_NIBBLE)
    groups.div_(step[..., None]).round_().add_(zero[..., None]).clamp_(0, _LARGEST_NIBBLE)
    nibbles = groups.flatten(1).to(torch.uint8)
    return nibbles[:, 0::2] | nibbles[:, 1::2] << 4, torch.stack([step.T, zero.T], 2)


def _widen_to_fit_float16(step: Tensor, largest: Tensor) -> Tensor:
    """Where `largest` would round up past float16's range, one step fewer reaches to its end.

    This goes by the values and not their dtype, since a model may be cast after it is quantised.
    """
    count = (largest / step).round()
    overflows = (count * step).half().isinf() & largest.half().isfinite()
    # Leaves room for the step to be rounded up.
    end = torch.finfo(torch.float16).max * (1 - torch.finfo(step.dtype).eps / 2)
    return torch.where(overflows, (end / (count.double() - 1)).to(step.dtype), step)


def _step(span: Tensor, intervals: float, dtype: torch.dtype) -> Tensor:
    """Never zero, so that a row of zeros divides to zeros.

    `span` is float64: CUDA divides by a number through its reciprocal, so a float32 quotient would
    depend on the device.
    """
    return (span / intervals).clamp(min=torch.finfo(dtype).tiny).to(dtype)
