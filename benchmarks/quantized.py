"""Random weights in the layouts of `quantized_linear`, and the values that they stand for."""

import math

import torch
from torch import Tensor

from cutlass_ext._measuring.inputs import INT8_DEVIATION, InputPool, Operand

_GROUP = 128
_LARGEST_CODES = {"w8a8": 127, "fp8": 448}
# Of q - z, for q and z uniform in 0..15.
_INT4_DEVIATION = 6.5


def weight_operand(scheme: str, n: int, k: int) -> Operand:
    if scheme == "w4a16":
        return Operand((n, math.ceil(k / _GROUP) * _GROUP // 2), torch.uint8)
    return Operand((n, k), torch.float8_e4m3fn if scheme == "fp8" else torch.int8)


def random_weights(
    scheme: str, n: int, k: int, pool: InputPool, count: int
) -> list[tuple[Tensor, Tensor]]:
    """Pairs of weight and scale, of which the outputs are about as large as the inputs."""
    weights = [weight for (weight,) in pool.carve([weight_operand(scheme, n, k)], count)]

    def around(deviation: float, *shape: int) -> Tensor:
        factors = torch.rand(count, *shape, device=weights[0].device) + 0.5
        return factors / (deviation * math.sqrt(k))

    if scheme == "w4a16":
        steps = around(_INT4_DEVIATION, math.ceil(k / _GROUP), n)
        scales = torch.stack([steps, torch.randint_like(steps, 16)], -1).bfloat16()
    else:
        scales = around(1 if scheme == "fp8" else INT8_DEVIATION, n)
    # Cloned, to be aligned as a layer's are whatever N is.
    return [(weight, scale.clone()) for weight, scale in zip(weights, scales, strict=True)]


def weight_values(weight: Tensor, scale: Tensor, k: int) -> Tensor:
    """float32 [N, K]. Not by the library's `_dequantize`, since this checks the library."""
    if weight.dtype != torch.uint8:
        return weight.float().mul_(scale[:, None])
    codes = torch.stack([weight & 15, weight >> 4], -1).view(len(weight), -1, _GROUP)
    step, zero_point = scale.permute(2, 1, 0)[..., None].float()
    return torch.sub(codes, zero_point).mul_(step).flatten(1)[:, :k]


def rounded_rows(scheme: str, rows: Tensor) -> Tensor:
    """In float64, the input as the scheme multiplies it."""
    if scheme not in _LARGEST_CODES:
        return rows.double()
    # In the operator's own float32 steps, since 16-bit inputs often fall on ties. On CUDA,
    # dividing by a Python number would multiply by its reciprocal.
    largest = rows.float().abs().amax(-1, keepdim=True)
    steps = largest / torch.full_like(largest, _LARGEST_CODES[scheme])
    scaled = rows * steps.reciprocal()
    codes = scaled.to(torch.float8_e4m3fn) if scheme == "fp8" else scaled.round()
    return codes.double() * steps
