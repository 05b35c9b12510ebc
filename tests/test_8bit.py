"""What is particular to int8 and fp8."""

import pytest
import torch
from benchmarks.accuracy import DISTRIBUTIONS, fp8_errors

import cutlass_ext
from calls import call_on
from operands import E4M3, E5M2, F32, INT8, INT32, KINDS, for_kinds, random_values
from reference import Reference


def constant_operands(value, k, device):
    a = torch.full((3, k), value, dtype=INT8, device=device)
    return a, torch.full((5, k), value, dtype=INT8, device=device).T


def test_sums_past_the_integers_of_float32_are_exact(device):
    a, b = constant_operands(127, 1041, device)
    assert (cutlass_ext.gemm(a, b) == 16_790_289).all()
    call_on(KINDS["int8"], a, b).check_each_kernel()
    c = torch.full((3, 5), 2**24 + 1, dtype=INT32, device=device)
    result = cutlass_ext.gemm(a, b, c, c[0], alpha=3, beta=-5)
    assert (result == 3 * 16_790_289 - 4 * (2**24 + 1)).all()


@for_kinds("int8", "int8_scaled")
@pytest.mark.parametrize("k", [131071, 131072, 300001])
def test_only_int32_results_wrap(device, kind, k):
    a, b = constant_operands(-128, k, device)
    a[1], a[2] = 127, random_values((k,), INT8, device)
    scale = torch.tensor(2.0**-26, device=device) if kind.always_scaled else None
    for out_dtype in kind.results:
        call_on(kind, a, b, scale_a=scale, out_dtype=out_dtype).check()


@pytest.mark.parametrize("out_dtype", [INT32, INT8], ids=str)
def test_a_large_alpha_wraps_or_saturates(device, out_dtype):
    a, b = random_values((20, 64), INT8, device), random_values((64, 24), INT8, device)
    call_on(KINDS["int8"], a, b, alpha=2**30 + 1, out_dtype=out_dtype).check()


def test_scaled_int8_results_round_to_even_and_saturate(device):
    a = torch.arange(-128, 128, device=device).to(INT8)[:, None]
    b = torch.tensor([[1, 3, -5]], dtype=INT8, device=device)
    result = cutlass_ext.gemm(a, b, scale_a=torch.tensor(0.5, device=device), out_dtype=INT8)
    Reference((a.double() * b / 2).round().clamp(-128, 127)).assert_matches(result)


@for_kinds("e4m3", "e5m2", "e4m3_e5m2", "e5m2_e4m3")
def test_every_pair_of_finite_fp8_values(device, kind):
    def finite_values(dtype):
        codes = torch.arange(256).to(torch.uint8)
        return codes[codes.view(dtype).float().isfinite()].view(dtype).to(device)

    a, b = finite_values(kind.a)[:, None], finite_values(kind.b)[None, :]
    result = cutlass_ext.gemm(a, b, out_dtype=F32)
    Reference(a.double() * b.double()).assert_matches(result)


@pytest.mark.cuda
@pytest.mark.parametrize("a_dtype", [E4M3, E5M2], ids=str)
@pytest.mark.parametrize("distribution", ["normal", "positive"])
@pytest.mark.parametrize(
    "shape", [(32, 512, 4096), (1024, 1024, 128), (1024, 1024, 16384)], ids=str
)
def test_fp8_is_as_accurate_as_scaled_mm(a_dtype, distribution, shape):
    m, n, k = shape
    draw = DISTRIBUTIONS[distribution]
    ours, peer = fp8_errors(draw((m, k), "cuda").to(a_dtype), draw((n, k), "cuda").to(E4M3).T)
    # Equal methods differ a little with the order of their sums, in the worst element most.
    assert ours.norm <= 1.05 * peer.norm
    assert ours.element <= 1.5 * peer.element
