"""The pass that takes a gradient through the activation and sums it for the bias."""

import math

import pytest
import torch

import cutlass_ext  # noqa: F401 (registers the operators)
from reference import ACTIVATION_FUNCTIONS, Reference

backward = torch.ops.cutlass_ext._activation_backward

FLOATS = [torch.float16, torch.bfloat16, torch.float32]


def offset_normal(shape, dtype, device, offset):
    values = torch.randn(math.prod(shape) + offset, dtype=dtype, device=device)
    return values[offset:].view(shape)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("activation", ACTIVATION_FUNCTIONS)
@pytest.mark.parametrize(
    ("shape", "offset"),
    [((1, 1), 0), ((37, 72), 0), ((37, 72), 3), ((3, 701, 75), 0), ((9001, 8), 0), ((500, 904), 0)],
    ids=str,
)
def test_against_float64(device, dtype, activation, shape, offset):
    grad, argument = (offset_normal(shape, dtype, device, offset) for _ in range(2))
    saved = {"none": None, "relu": argument.relu()}.get(activation, argument)
    through, sums = backward(grad, saved, activation, torch.float32)

    leaf = argument.double().requires_grad_()
    (expected,) = torch.autograd.grad(ACTIVATION_FUNCTIONS[activation](leaf), leaf, grad.double())
    if activation == "none":
        through = grad
    limits = torch.finfo(dtype)
    rounding = limits.eps * expected.abs().clamp_min(limits.smallest_normal)
    Reference(expected, rounding + 2e-6 * grad.double().abs()).assert_matches(through)
    rows = through.double().flatten(0, -2)
    Reference(rows.sum(0), 1e-6 * rows.abs().sum(0)).assert_matches(sums)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_relu_stops_an_infinite_gradient_where_it_is_flat(device, dtype):
    result = torch.tensor([[0.0, 1.0] * 4], dtype=dtype, device=device)
    through, sums = backward(torch.full_like(result, math.inf), result, "relu", dtype)
    assert through[0].tolist() == sums.tolist() == [0.0, math.inf] * 4


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("strides", [(0, 0), (0, 1), (1, 0), (80, 1), (75, 1), (1, 600)], ids=str)
def test_a_strided_gradient_gives_what_a_dense_one_does(device, dtype, strides):
    grad = torch.randint(-4, 5, (50000,), device=device).to(dtype).as_strided((600, 72), strides)
    result = torch.randn(600, 72, dtype=dtype, device=device).relu()
    through, sums = backward(grad, result, "relu", torch.float32)
    assert torch.equal(through, grad * (result > 0))
    assert torch.equal(sums, through.float().sum(0))
