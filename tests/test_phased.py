"""Misaligned float32 operands, which the Hopper kernel reads in place."""

import functools
import itertools
import math

import pytest
import torch

import cutlass_ext
from calls import random_call
from kernel_table import PHASING_KERNELS, needs_hopper, phased_plans, variants
from operands import GUARD_ELEMENTS, KINDS, LAYOUTS

pytestmark = [pytest.mark.cuda, needs_hopper]

# In elements past a 16-byte boundary: the pitch, and the first line's start.
MISALIGNMENTS = list(itertools.product(range(4), repeat=2))[1:]


@functools.lru_cache(maxsize=1)  # Consecutive tests differ only in their kernel.
def misaligned_call(shape, order, pitch, start, batches=()):
    def placement(length):
        return length // 4 * 4 + 4 + pitch, 1, GUARD_ELEMENTS + start

    call = random_call(
        KINDS["f32"], "cuda", shape, layout=order * 2, placement=placement, batches=(batches, ())
    )
    call.a[..., 2, 1], call.a[..., -1, -1] = math.inf, math.nan
    return call


def plans_in_place(kernel, call):
    return phased_plans(kernel, call.plans(call.new_out()))


@pytest.mark.parametrize("kernel", PHASING_KERNELS)
@pytest.mark.parametrize("order", "rc")
@pytest.mark.parametrize(("pitch", "start"), MISALIGNMENTS)
def test_each_misalignment(kernel, order, pitch, start):
    call = misaligned_call((262 + start, 41, 96 + pitch), order, pitch, start)
    call.check_into(plan=plans_in_place(kernel, call)[0])


@pytest.mark.parametrize("kernel", PHASING_KERNELS)
@pytest.mark.parametrize("order", "rc")
@pytest.mark.parametrize(
    "shape", [(4, 4, 4), (130, 70, 19), (5, 301, 33), (384, 264, 1101)], ids=str
)
def test_each_variant(kernel, order, shape):
    call = misaligned_call(shape, order, 1, 2)
    for plan in variants(plans_in_place(kernel, call)):
        call.check_into(plan=plan)


@pytest.mark.parametrize("kernel", PHASING_KERNELS)
@pytest.mark.parametrize("order", "rc")
def test_batches_that_are_misaligned_alike(kernel, order):
    call = misaligned_call((132, 24, 68), order, 3, 1, (2, 3))
    call.check_into(plan=plans_in_place(kernel, call)[0])


@pytest.mark.parametrize("shape", [(300, 200, 1), (300, 1, 500), (1, 200, 500)], ids=str)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_lines_of_one_element(shape, layout):
    call = random_call(KINDS["f32"], "cuda", shape, layout=layout, placement="unaligned")
    for plan in call.choice_and_cheapest_plans(
        call.new_out(), key=lambda plan: (plan["kernel"], plan["transposed"], *plan["repack"])
    ):
        call.check_into(plan=plan)


@pytest.mark.parametrize("order", "rc")
def test_batches_that_are_not(order):
    call = misaligned_call((133, 24, 69), order, 3, 1, (3,))
    call = call.but(b=torch.randn(3, 69, 24, device="cuda"))  # Or the batch would become rows.
    call.check_each_kernel()


@pytest.mark.parametrize("order", "rc")
def test_a_large_operand_of_a_narrow_product_is_not_copied(order):
    call = misaligned_call((9001, 48, 3001), order, 1, 0)
    plan = cutlass_ext.explain(call.a, call.b)
    assert plan["kernel"] in PHASING_KERNELS
    assert "a" not in plan["repack"]
