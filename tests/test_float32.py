"""float32 means float32: as accurate as `torch.mm`, unless PyTorch's switch asks for TF32."""

import math

import pytest
import torch
from benchmarks.accuracy import DISTRIBUTIONS, product_error

import cutlass_ext
from calls import call_on
from kernel_table import HAS_TF32
from operands import KINDS
from reference import Reference

LARGEST = torch.finfo(torch.float32).max
ALWAYS_GOOD_ENOUGH = 2.0**-21


def products(a, b, every_tensor_core_kernel=True):
    """The planner's result, then each tensor-core kernel's, which small tests would not reach."""
    call = call_on(KINDS["f32"], a, b)
    result = call.run()
    yield result, lambda: call.describe(result)
    if a.is_cuda and every_tensor_core_kernel:
        cheapest = {plan["kernel"]: plan for plan in reversed(call.plans(result))}
        for kernel, plan in cheapest.items():
            if not kernel.startswith("direct"):
                yield call.run_into(torch.full_like(result, 7), plan), plan.__str__


def assert_as_accurate_as_mm(result, peer, a, b, describe):
    ours, theirs = product_error(result, a, b), product_error(peer, a, b)
    assert ours.norm <= max(2 * theirs.norm, ALWAYS_GOOD_ENOUGH), describe()
    assert ours.element <= max(2 * theirs.element, ALWAYS_GOOD_ENOUGH), describe()


@pytest.mark.parametrize("distribution", DISTRIBUTIONS)
@pytest.mark.parametrize("k", [1, 2, 7, 32, 100, 1000, 4096, 65536])
def test_error_is_at_most_twice_that_of_mm(device, distribution, k):
    draw = DISTRIBUTIONS[distribution]
    for m, n in [(8, 300), (200, 136), (1024, 1024)] if device == "cuda" else [(24, 40)]:
        a, b = draw((m, k), device), draw((k, n), device)
        peer = a @ b
        # A forced plan may add up a long K in one piece, where cuBLAS and the planner split it.
        for result, describe in products(a, b, every_tensor_core_kernel=m == 200 and k <= 1000):
            assert_as_accurate_as_mm(result, peer, a, b, describe)


@pytest.mark.parametrize("exponents", [(-4, 4), (-40, 40), (-149, 127)], ids=str)
def test_identity_is_exact(device, exponents):
    powers = torch.randint(*exponents, (300, 300), device=device).double().exp2()
    x = (torch.empty_like(powers).uniform_(-2, 2) * powers).float()
    identity = torch.eye(300, device=device)
    for a, b in [(x, identity), (identity, x)]:
        for result, describe in products(a, b):
            Reference(x.double()).assert_matches(result, describe)


@pytest.mark.parametrize(
    ("a_exponent", "b_exponent"),
    [(-135, 100), (100, -135), (-115, 0), (-105, 20), (-60, -60), (-70, -70), (125, -20), (58, 58)],
)
@pytest.mark.parametrize("rows", [slice(None), slice(130, 131)], ids=["all_rows", "one_row"])
def test_ends_of_the_range(device, a_exponent, b_exponent, rows):
    a, b = torch.randn(200, 300, device=device), torch.randn(300, 136, device=device)
    b = (b.double() * 2.0**b_exponent).float()
    a[rows] = (a[rows].double() * 2.0**a_exponent).float()
    peer = a @ b
    for result, describe in products(a, b):
        assert_as_accurate_as_mm(result[rows], peer[rows], a[rows], b, describe)
        assert_as_accurate_as_mm(result, peer, a, b, describe)


def test_the_largest_float_does_not_overflow_when_split(device):
    a, b = torch.randn(200, 300, device=device), torch.randn(300, 136, device=device) / 1024
    a[7], a[150, 299] = LARGEST, -LARGEST
    peer = a @ b
    for result, describe in products(a, b):
        assert_as_accurate_as_mm(result, peer, a, b, describe)


@pytest.mark.parametrize("size", [40, 600])
@pytest.mark.parametrize("transposed", [False, True])
def test_infinities_and_nans_come_out_as_from_mm(device, size, transposed):
    a, b = torch.randn(size, 300, device=device), torch.randn(300, size, device=device)
    a[0, 3] = math.inf
    a[1, 3], a[1, 290] = math.inf, -math.inf
    a[2, 100] = math.nan
    a[3, 200] = LARGEST  # Overflows wherever b exceeds 1.
    b[3, 10] = 0.0
    b[3, 11] = 1.0  # The lower parts of its split are 0, which an infinity turns to NaN.
    b[50, 0], b[200, 0] = -math.inf, 0.5  # Beside an overflow, the order of the sum would matter.
    if transposed:
        a, b = b.T, a.T
    peer, finite = a @ b, slice(4, None)
    for result, describe in products(a, b):
        special = Reference(peer.where(~peer.isfinite(), 0).double())
        special.assert_matches(result.where(~result.isfinite(), 0), describe)
        assert_as_accurate_as_mm(
            result[finite, finite], peer[finite, finite], a[finite], b[:, finite], describe
        )


TF32_SWITCHES = {
    "allow_tf32": lambda on: setattr(torch.backends.cuda.matmul, "allow_tf32", on),
    "matmul_precision": lambda on: torch.set_float32_matmul_precision("high" if on else "highest"),
    "fp32_precision": lambda on: setattr(
        torch.backends.cuda.matmul, "fp32_precision", "tf32" if on else "ieee"
    ),
}


@pytest.mark.cuda
@pytest.mark.skipif(not HAS_TF32, reason="needs TF32")
@pytest.mark.parametrize("switch", TF32_SWITCHES)
def test_tf32_follows_the_switch_on_every_call(switch):
    a, b = torch.randn(2, 1024, 1024, device="cuda")
    before = cutlass_ext.gemm(a, b)
    TF32_SWITCHES[switch](True)
    try:
        rounded, kernel = cutlass_ext.gemm(a, b), cutlass_ext.explain(a, b)["kernel"]
    finally:
        TF32_SWITCHES[switch](False)
    assert "_tf32_" in kernel
    assert product_error(before, a, b).norm < 2e-6
    assert 1e-4 < product_error(rounded, a, b).norm < 2e-3
    assert torch.equal(cutlass_ext.gemm(a, b), before)
