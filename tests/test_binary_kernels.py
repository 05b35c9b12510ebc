"""Every 1-bit kernel of the table, forced by name through each variant of its plans."""

import functools
import json

import pytest
import torch

import cutlass_ext
from kernel_table import BINARY_KERNELS, plans_of, variants
from operands import place


@pytest.mark.cuda
@pytest.mark.parametrize("placement", ["padded", "unaligned"])
@pytest.mark.parametrize("row_bytes", [32, 96, 1100])
@pytest.mark.parametrize("kernel", BINARY_KERNELS)
def test_each_binary_kernel(kernel, placement, row_bytes):
    a, b = (torch.randint(256, (rows, row_bytes), dtype=torch.uint8) for rows in (270, 263))
    expected = cutlass_ext.gemm_binary(a, b, op="and")
    run = functools.partial(
        torch.ops.cutlass_ext._binary_with_plan, *(place(x.cuda(), "r", placement) for x in (a, b))
    )
    plans = [json.loads(plan) | {"index": index} for index, plan in enumerate(run(0)[0])]
    for plan in variants(plans_of(kernel, plans)):
        assert torch.equal(run(plan["index"])[1].cpu(), expected), plan
