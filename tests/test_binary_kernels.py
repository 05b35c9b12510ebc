"""Every 1-bit kernel of the table, forced by name through each variant of its plans."""

import pytest
import torch

import cutlass_ext
from kernel_table import BINARY_KERNELS, binary_product, plans_of, variants
from operands import place

# Results that TMA can store and that it cannot, one or three steps of K, and lone rows.
SHAPES = [
    (270, 263, 1100),
    (270, 264, 1100),
    (270, 263, 32),
    (270, 264, 96),
    (1, 72, 160),
    (72, 1, 160),
]


@pytest.mark.cuda
@pytest.mark.parametrize("op", ["and", "xor"])
@pytest.mark.parametrize("placement", ["padded", "unaligned"])
@pytest.mark.parametrize("shape", SHAPES, ids=str)
@pytest.mark.parametrize("kernel", BINARY_KERNELS)
def test_each_binary_kernel(kernel, shape, placement, op):
    *extents, row_bytes = shape
    a, b = (torch.randint(256, (rows, row_bytes), dtype=torch.uint8) for rows in extents)
    expected = cutlass_ext.gemm_binary(a, b, op=op)
    plans, run = binary_product(*(place(x.cuda(), "r", placement) for x in (a, b)), op)
    for plan in variants(plans_of(kernel, plans)):
        assert torch.equal(run(plan).cpu(), expected), plan
