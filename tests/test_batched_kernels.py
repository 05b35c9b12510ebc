"""The kernels that hold whole matrices, which write only dense 16-bit results."""

import math

import pytest
import torch

import cutlass_ext
from calls import random_call
from kernel_table import BATCHED_KERNELS, family_of, plans_of
from operands import KINDS, LAYOUTS, poisoned

pytestmark = pytest.mark.cuda

each_kernel = pytest.mark.parametrize("kernel", BATCHED_KERNELS)


def check_every_plan(kernel, call, start=512, order="r"):
    for plan in plans_of(kernel, call.plans(new_out(call, start, order))):
        call.assert_right_in_guards(call.run_into(new_out(call, start, order), plan), plan)


def new_out(call, start, order):
    shape = call.reference.expected.shape
    return poisoned(shape, call.out_dtype, "cuda", order, lambda length: (length, 1, start))


@each_kernel
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    ("count", "shape"),
    [
        (1000, (16, 16, 16)),
        (531, (40, 24, 56)),
        (777, (7, 5, 3)),
        (300, (39, 102, 24)),
        (3, (211, 67, 41)),
        (2000, (1, 1, 9)),
    ],
    ids=str,
)
def test_layouts(kernel, layout, count, shape):
    batches = (count,), (count,)
    call = random_call(KINDS[family_of(kernel)], "cuda", shape, layout=layout, batches=batches)
    check_every_plan(kernel, call)


@each_kernel
@pytest.mark.parametrize("placement", ["padded", "offset", "unaligned", "strided"])
@pytest.mark.parametrize("layout", ["rc", "cr"])
def test_gaps_between_rows_are_not_used(kernel, placement, layout):
    options = {"layout": layout, "placement": placement, "batches": ((400,), (400,))}
    call = random_call(KINDS[family_of(kernel)], "cuda", (21, 34, 20), **options)
    check_every_plan(kernel, call, start=515)
    check_every_plan(kernel, call, start=514, order="c")


@each_kernel
@pytest.mark.parametrize("batches", [((3, 1), (290,)), ((2, 300), (2, 300)), ((), (500,))], ids=str)
def test_broadcast_batches_with_bias_and_relu(kernel, batches):
    options = {"batches": batches, "epilogue": ("bias",), "activation": "relu"}
    call = random_call(KINDS[family_of(kernel)], "cuda", (18, 45, 24), **options)
    check_every_plan(kernel, call.but(alpha=0.5))


@each_kernel
@pytest.mark.parametrize("layout", ["rc", "cr"])
def test_a_non_finite_value_stays_in_its_matrix(kernel, layout):
    batches = (400,), (400,)
    call = random_call(KINDS[family_of(kernel)], "cuda", (8, 8, 8), layout=layout, batches=batches)
    call.a[1::3, 0, 0], call.b[1::3, 0, 0] = math.nan, math.inf
    check_every_plan(kernel, call)


def test_many_small_matrices_take_it():
    a = torch.empty(20000, 21, 24, dtype=torch.float16, device="cuda")
    assert cutlass_ext.explain(a, a.mT)["kernel"].startswith("batched")
