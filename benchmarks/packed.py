"""PyTorch's way to the products of packed rows: unpack to int8, then `torch._int_mm`."""

import torch
from torch import Tensor


def nibbles(packed: Tensor) -> Tensor:
    """The low ones first, which is cheaper than interleaving and gives the same sums."""
    signed = packed.view(torch.int8)
    return torch.cat([signed << 4, signed], 1) >> 4


def bits(packed: Tensor) -> Tensor:
    places = torch.arange(8, dtype=torch.uint8, device=packed.device)
    return (packed[..., None] >> places & 1).flatten(1).view(torch.int8)


def int4_product(a: Tensor, b: Tensor) -> Tensor:
    return torch._int_mm(nibbles(a), nibbles(b).T)


def hamming_distances(a: Tensor, b: Tensor) -> Tensor:
    """As the sum of a + (1 - 2a) b, which leaves one pass over the result."""
    a_bits = bits(a)
    counts = a_bits.sum(1, keepdim=True, dtype=torch.int32)
    return torch._int_mm(1 - 2 * a_bits, bits(b).T).add_(counts)
