"""Everything that is fused after the product."""

import math

import pytest
import torch

import cutlass_ext
from calls import FULL_EPILOGUE, call_on, random_call
from operands import (
    ACTIVATIONS,
    F16,
    F32,
    KINDS,
    MAIN_AND_COMPLEX_KINDS,
    for_kinds,
    moved,
    random_values,
)
from reference import Reference

SHAPE = (70, 88, 72)
SCALED_KINDS = ("bf16", "f32", "int8_scaled", "e4m3", "f16_int8", "f64", "c64")
KINDS_WITH_NAN = [name for name, kind in KINDS.items() if kind.a != torch.int8]


@for_kinds()
def test_every_activation_and_result_type(device, kind):
    for out_dtype in kind.results:
        call = random_call(kind, device, SHAPE, epilogue=FULL_EPILOGUE, out_dtype=out_dtype)
        for activation in kind.activations:
            call.but(activation=activation).check()


@for_kinds()
@pytest.mark.parametrize("part", FULL_EPILOGUE)
def test_each_part_alone(device, kind, part):
    random_call(kind, device, SHAPE, epilogue=(part,)).check()


@for_kinds(*MAIN_AND_COMPLEX_KINDS)
@pytest.mark.parametrize("shape", [(), (1,), (88,), (70, 1), (70, 88), (3, 1, 88), (2, 1, 70, 88)])
def test_c_broadcasts(device, kind, shape):
    call = random_call(kind, device, SHAPE, batches=((2, 3), (3,)), epilogue=("factors",))
    call.but(c=random_values(shape, call.out_dtype, device)).check()


@for_kinds("f16", "bf16", "int8_scaled", "e4m3", "bf16_int8")
def test_bias_types(device, kind):
    for out_dtype in kind.results:
        call = random_call(kind, device, SHAPE, out_dtype=out_dtype)
        for dtype in {kind.a, out_dtype, F32}:
            if dtype.itemsize > 1:
                call.but(bias=random_values((SHAPE[1],), dtype, device)).check()


@for_kinds(*SCALED_KINDS)
@pytest.mark.parametrize("a_shape", [None, (), (1, 1), (70, 1), (3, 70, 1)], ids=str)
def test_scale_shapes(device, kind, a_shape):
    def scale(shape):
        return None if shape is None else (torch.rand(shape, device=device) + 0.5) / 16

    call = random_call(kind, device, SHAPE, batches=((3,), ()))
    for b_shape in [None, (1,), (88,), (1, 88), (3, 1, 88)]:
        if a_shape is not None or b_shape is not None:
            call.but(scale_a=scale(a_shape), scale_b=scale(b_shape)).check()


@for_kinds()
@pytest.mark.parametrize("order", "rc")
def test_accumulates_in_place(device, kind, order):
    call = random_call(kind, device, SHAPE, epilogue=("factors", "c"), c_order=order)
    out = moved(call.c, device)
    assert cutlass_ext.gemm(**call.but(c=out).arguments, out=out) is out
    call.assert_right_in_guards(out)


@for_kinds()
def test_c_is_not_read_with_beta_zero(device, kind):
    call = random_call(kind, device, SHAPE, epilogue=("bias",))
    call.assert_right(call.but(c=call.new_out(), beta=0).run())


@for_kinds(*KINDS_WITH_NAN)
def test_product_is_not_read_with_alpha_zero(device, kind):
    call = random_call(kind, device, SHAPE, epilogue=FULL_EPILOGUE).but(alpha=0)
    nan = torch.full(call.a.shape, math.nan, device=device).to(kind.a)
    call.assert_right(call.but(a=nan).run())


@for_kinds()
def test_empty_k_leaves_the_epilogue(device, kind):
    activation = kind.activations[-1]
    random_call(kind, device, (70, 88, 0), epilogue=("bias",), activation=activation).check()
    random_call(kind, device, (70, 88, 0), epilogue=FULL_EPILOGUE, activation=activation).check()


@for_kinds("f16", "bf16", "f32", "tf32", "e4m3", "e5m2", "f64", "f16_int8", "bf16_int8")
@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_a_nan_stays_and_stays_in_its_row(device, kind, activation):
    call = random_call(kind, device, SHAPE, epilogue=("bias",), activation=activation)
    call.a[3, 5].fill_(math.nan)
    result = call.check()
    assert result[3].isnan().all()
    assert result.isfinite().sum() == result.numel() - result.size(1)


@for_kinds("bf16", "f32")
@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_activations_over_the_whole_range(device, kind, activation):
    magnitudes = torch.cat([torch.linspace(0, 12, 400), torch.logspace(-30, 30, 112)]).to(device)
    call = random_call(kind, device, (3, 1024, 16), activation=activation, out_dtype=F32)
    call.but(a=torch.zeros_like(call.a), bias=torch.cat([magnitudes, -magnitudes])).check()


@for_kinds("f16", "bf16")
def test_rounds_once_to_nearest_even(device, kind):
    # Sums of small integers are exact in float32, so the result's own rounding is the only one.
    a, b = (torch.randint(-20, 21, shape, device=device) for shape in [(70, 200), (200, 88)])
    c, bias = torch.randint(-99, 99, (70, 88), device=device), torch.rand(88, device=device).round()
    exact = a.double() @ b.double() + c + bias / 4
    result = cutlass_ext.gemm(a.to(kind.a), b.to(kind.a), c.to(kind.a), bias / 4)
    Reference(exact.to(kind.a).double()).assert_matches(result)


@for_kinds("f16", "bf16", "f16_int8", "bf16_int8")
def test_partial_sums_stay_float32_where_k_is_split(device, kind):
    call = random_call(kind, device, (64, 4096 if device == "cuda" else 64, 14336))
    plans = call.choice_and_cheapest_plans(
        call.new_out(), lambda plan: (plan["splits"] > 1, plan["cluster"][2] > 1, plan["team"] > 1)
    )
    for plan in plans:
        call.check_into(plan=plan)


@for_kinds("f16_int8", "f16", "int8_scaled", "e4m3")
def test_scale_is_applied_before_the_result_could_overflow(device, kind):
    a = torch.full((4, 128), 8, device=device).to(kind.a)
    b = torch.full((128, 8), 127, device=device).to(kind.b)  # fp8 rounds it to 128.
    call = call_on(kind, a, b, scale_b=torch.tensor(1 / 128, device=device), out_dtype=F16)
    assert (call.run() == (1024 if kind.name == "e4m3" else 1016)).all()
    call.check_each_kernel()


@for_kinds("c64", "c128")
def test_complex_factors(device, kind):
    random_call(kind, device, SHAPE, epilogue=("c",)).but(alpha=0.5 - 2j, beta=1j).check()
