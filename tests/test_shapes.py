"""Shapes, strides and broadcasting, through the planner's own choices."""

import pytest
import torch

import cutlass_ext
from calls import FULL_EPILOGUE, call_on, random_call
from operands import (
    LAYOUTS,
    MAIN_AND_COMPLEX_KINDS,
    assert_guards_intact,
    for_kinds,
    place,
    random_values,
)


def operands_of(kind, device, a_shape, b_shape):
    return random_values(a_shape, kind.a, device), random_values(b_shape, kind.b, device)


@for_kinds()
@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts(device, kind, layout):
    for shape in [(1, 1, 1), (17, 16, 16), (1, 105, 107), (130, 1, 64), (136, 264, 200)]:
        random_call(kind, device, shape, layout=layout).check()


@for_kinds()
def test_result_type_by_default(device, kind):
    call = random_call(kind, device, (5, 6, 7))
    assert cutlass_ext.gemm(**call.arguments).dtype == kind.results[0]


@for_kinds(*MAIN_AND_COMPLEX_KINDS)
@pytest.mark.parametrize("placement", ["padded", "offset", "unaligned", "strided"])
@pytest.mark.parametrize("order", "rc")
def test_each_tensor_in_turn_is_a_view(device, kind, placement, order):
    call = random_call(kind, device, (72, 136, 80), epilogue=FULL_EPILOGUE)
    for name, tensor in call.tensors.items():
        call.but(**{name: place(tensor, order, placement)}).check_into()
    call.check_into(order, placement)


@for_kinds(*MAIN_AND_COMPLEX_KINDS)
def test_quarters_of_larger_buffers(device, kind):
    def quarter(tensor):
        whole = random_values((1024, 1024), tensor.dtype, device)
        return whole, whole[256:768, 512:].copy_(tensor)

    call = random_call(kind, device, (512, 512, 512), layout="rr")
    packed = call.check()
    for name in "ab":
        call.assert_right(call.but(**{name: quarter(call.tensors[name])[1]}).run())
    whole, out = quarter(torch.zeros_like(packed))
    before = whole.clone()
    call.assert_right(call.run_into(out))
    out.zero_()
    assert torch.equal(whole, before)


@for_kinds(*MAIN_AND_COMPLEX_KINDS)
@pytest.mark.parametrize(
    ("a_shape", "b_shape"),
    [
        ((40,), (40,)),
        ((40,), (40, 24)),
        ((17, 40), (40,)),
        ((40,), (3, 40, 24)),
        ((2, 3, 17, 40), (40,)),
        ((3, 17, 40), (40, 24)),
        ((17, 40), (3, 40, 24)),
        ((1, 17, 40), (3, 40, 24)),
        ((2, 1, 17, 40), (3, 40, 24)),
        ((2, 1, 3, 17, 40), (1, 4, 1, 40, 24)),
        ((2, 1, 2, 1, 5, 9), (1, 3, 1, 2, 9, 7)),
        ((0, 40), (40, 24)),
        ((17, 40), (40, 0)),
        ((17, 0), (0, 24)),
        ((0,), (0,)),
        ((0, 17, 40), (40, 24)),
        ((3, 17, 0), (3, 0, 24)),
    ],
    ids=str,
)
def test_shapes_of_matmul(device, kind, a_shape, b_shape):
    call_on(kind, *operands_of(kind, device, a_shape, b_shape)).check()


@for_kinds(*MAIN_AND_COMPLEX_KINDS)
def test_batches_in_any_order_in_memory(device, kind):
    a, b = operands_of(kind, device, (2, 33, 3, 48), (2, 40, 3, 48))
    call = call_on(kind, a.transpose(1, 2), b.permute(0, 2, 3, 1))  # The heads of attention.
    result = call.check()
    for order in [(0, 2, 1, 3), (1, 0, 2, 3), (2, 3, 0, 1)]:
        out = place(torch.zeros_like(result).permute(order))
        call.assert_right(call.run_into(out.permute([order.index(dim) for dim in range(4)])))
        assert_guards_intact(out)


@for_kinds(*MAIN_AND_COMPLEX_KINDS)
def test_batches_that_cannot_fold_into_rows(device, kind):
    call = random_call(kind, device, (20, 24, 32), batches=((5,), ()), epilogue=FULL_EPILOGUE)
    call.but(c=call.c[0]).check()
    call.but(a=random_values((5, 23, 32), kind.a, device)[:, :20]).check()


@for_kinds(*MAIN_AND_COMPLEX_KINDS)
@pytest.mark.parametrize("strides", [(0, 1), (1, 0), (0, 0), (1, 1), (8, 1)], ids=str)
@pytest.mark.parametrize("m", [1, 150])
def test_expanded_and_overlapping_operands(device, kind, strides, m):
    call = random_call(kind, device, (m, 512, 512))
    for name in "ab":
        values = random_values((9 * 512,), kind.a, device)
        call.but(**{name: values.as_strided(call.tensors[name].shape, strides)}).check()


@for_kinds(*MAIN_AND_COMPLEX_KINDS, devices=["cuda"])
def test_more_batches_than_a_grid_dimension_holds(device, kind):
    random_call(kind, device, (16, 16, 8), layout="rr", batches=((65536,), (65536,))).check_into()


@for_kinds("bf16", "f32", "f64", "c64")
@pytest.mark.parametrize("name", ["a", "b", "c", "bias"])
def test_negated_and_conjugate_views(device, kind, name):
    call = random_call(kind, device, (20, 24, 32), epilogue=("c", "bias"))
    call.but(**{name: torch._neg_view(call.tensors[name])}).check()
    call.but(**{name: call.tensors[name].conj()}).check()
