"""Tensors past 2^31 elements. A test takes up to 22 GB."""

import functools

import pytest
import torch

import cutlass_ext
import test_packed
from calls import FULL_EPILOGUE, call_on, random_call
from operands import INT8, KINDS, MAIN_AND_COMPLEX_KINDS, POISON, for_kinds, random_values

pytestmark = [
    pytest.mark.cuda,
    pytest.mark.large,
    pytest.mark.usefixtures("memory_returned_to_other_processes"),
]

MAX_EXTENT = (1 << 31) - 4096
# In elements. The last ninth lies past 2^31.
SPAN = 9 << 28
SLOWEST_PLAN_US = 100_000


def template_and_orientation(plan):
    words = plan["kernel"].split("_")
    return words[0], "splitting" in words, "widening" in words, plan["transposed"]


def assert_all_written(result):
    """As far as a type shows it, whose poison is NaN."""
    assert not result.dtype.is_floating_point or not result.amax().isnan()


@for_kinds(*MAIN_AND_COMPLEX_KINDS, devices=["cuda"])
@pytest.mark.parametrize(
    ("shape", "layout"),
    [((72000, 16, 32768), "rc"), ((16, 72000, 32768), "rr"), ((80000, 28672, 64), "rc")],
    ids=["a", "b", "result"],
)
def test_each_template_on_a_dense_tensor(device, kind, shape, layout):
    def matrix(rows, columns, dtype, order):
        if order == "c":
            return matrix(columns, rows, dtype, "r").T
        return random_values((rows, columns), dtype, device)

    m, n, k = shape
    call = call_on(kind, matrix(m, k, kind.a, layout[0]), matrix(k, n, kind.b, layout[1]))
    out = call.run()
    for plan in call.choice_and_cheapest_plans(out, template_and_orientation):
        if plan is not None:
            if plan["estimated_us"] > SLOWEST_PLAN_US:
                continue
            out.view(torch.uint8).fill_(POISON)
            call.run_into(out, plan)
        call.assert_sample_right(out, plan)
        assert_all_written(out)


def spread(buffer, like, dim):
    """A view whose stride along `dim` takes it through SPAN elements."""
    strides, stride = [0] * like.dim(), 1
    for other in reversed(range(like.dim())):
        if other != dim:
            strides[other], stride = stride, stride * like.size(other)
    strides[dim] = SPAN // (like.size(dim) - 1) // 256 * 256
    return buffer.view(like.dtype).as_strided(like.shape, strides)


@for_kinds(*MAIN_AND_COMPLEX_KINDS, devices=["cuda"])
@pytest.mark.parametrize("k", [112, 608])
def test_each_kernel_on_small_tensors_with_huge_strides(device, kind, k):
    call = random_call(kind, device, (272, 288, k), batches=((2,), (2,)), epilogue=FULL_EPILOGUE)
    widest = max(kind.a.itemsize, call.out_dtype.itemsize)
    room = 4 << 20  # For what a view holds at one index of its spread dimension.
    buffer = torch.full((SPAN * widest + room,), POISON, dtype=torch.uint8, device=device)

    def poison(view):
        view.view(getattr(torch, f"int{8 * view.element_size()}")).fill_(-1)

    def variant(plan):
        return plan["kernel"], plan["transposed"]

    dense = call.new_out()
    for name in ("a", "b", "c", "out"):
        for dim in range(3):
            view = spread(buffer, call.tensors.get(name, dense), dim)
            out = view if name == "out" else dense
            given = call if name == "out" else call.but(**{name: view.copy_(call.tensors[name])})
            for plan in given.choice_and_cheapest_plans(out, variant):
                poison(out)
                given.run_into(out, plan)
                call.reference.assert_matches(out, functools.partial(given.describe, out, plan))
            poison(view)
    assert [bound.item() for bound in buffer.view(torch.int64).aminmax()] == [-1, -1]


@pytest.mark.parametrize("name", test_packed.FUNCTIONS)
@pytest.mark.parametrize("shape", [(72000, 16, 32768), (80000, 28672, 8)], ids=["a", "result"])
def test_packed_products(name, shape):
    a, b = test_packed.operands(*shape, "cuda")
    result = test_packed.FUNCTIONS[name](a, b)
    for rows in (slice(None, None, 997), slice(-40, None)):
        test_packed.assert_exact(name, result[rows], a[rows], b)


@pytest.mark.parametrize(
    "shape",
    [(72001, 1001, 32767), (80001, 28671, 63), (MAX_EXTENT, 2, 1), (2, MAX_EXTENT, 1)],
    ids=["unaligned_a", "unaligned_result", "largest_m", "largest_n"],
)
def test_odd_shapes_within_the_scratch_limit(shape):
    m, n, k = shape
    kind = KINDS["bf16"]
    call = call_on(
        kind, random_values((m, k), kind.a, "cuda"), random_values((k, n), kind.b, "cuda")
    )
    result, scratch = call.run_and_measure_scratch()
    assert scratch <= 1 << 30
    call.assert_sample_right(result)


def test_the_largest_k():
    ones = torch.ones(MAX_EXTENT, dtype=INT8, device="cuda")
    assert cutlass_ext.gemm(ones, ones).item() == MAX_EXTENT
