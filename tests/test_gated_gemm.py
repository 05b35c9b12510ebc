"""The product that gives a ReLU layer's weight gradient together with those of its epilogue."""

import math

import pytest
import torch

import cutlass_ext
from kernel_table import GATED_KERNELS, family_of, gated_plans, variants
from operands import BF16, KINDS
from profiling import kernels_launched_by
from reference import Reference

pytestmark = [pytest.mark.cuda, pytest.mark.skipif(not GATED_KERNELS, reason="needs Hopper")]

ops = torch.ops.cutlass_ext

# Tokens, then the layer's outputs and inputs.
SHAPES = [(64, 8, 8), (1100, 552, 600), (4133, 72, 136), (200, 2504, 3704)]
FUSED_LAYER = (16384, 512, 128)


def operands(dtype, shape, device="cuda"):
    tokens, outputs, inputs = shape
    grad, argument = torch.randn(2, tokens, outputs, dtype=dtype, device=device)
    return grad, argument.relu(), torch.randn(tokens, inputs, dtype=dtype, device=device)


def assert_product(actual, left, right):
    left, right = left.double(), right.double()
    expected = left @ right
    rounding = torch.finfo(actual.dtype).eps * expected.abs()
    Reference(expected, rounding + 2e-6 * (left.abs() @ right.abs()) + 1e-7).assert_matches(actual)


def assert_gradients(tensors, through, grad_weight, grad_bias):
    grad, result, input = tensors
    expected = torch.where(result <= 0, 0, grad)
    assert torch.equal(through, expected)
    assert_product(grad_weight, expected.T, input)
    assert_product(grad_bias, expected.T, torch.ones_like(input[:, 0]))


@pytest.mark.parametrize("shape", SHAPES, ids=str)
@pytest.mark.parametrize("kernel", GATED_KERNELS)
def test_kernel(kernel, shape):
    grad, result, input = tensors = operands(KINDS[family_of(kernel)].a, shape)
    grad[result <= 0] = math.inf
    result[0, 0], grad[0, 0] = math.nan, 1
    for plan in variants(gated_plans(kernel, tensors)):
        guarded = torch.full((shape[0] + 2, shape[1]), math.nan, dtype=grad.dtype, device="cuda")
        gradients = ops._gated_gemm(guarded[1:-1], *tensors, grad.dtype, plan["index"])
        assert_gradients(tensors, guarded[1:-1], *gradients)
        assert guarded[[0, -1]].isnan().all()

        in_place = grad.clone()
        again = ops._gated_gemm(in_place, in_place, result, input, torch.float32, plan["index"])
        assert torch.equal(in_place, guarded[1:-1])
        assert torch.equal(again[0], gradients[0])
        assert torch.equal(again[1].to(grad.dtype), gradients[1])


def layer_tensors(wanted=(True, True, True)):
    tokens, outputs, inputs = FUSED_LAYER
    shapes = (4, tokens // 4, inputs), (outputs, inputs), (outputs,)
    return [
        torch.randn(shape, dtype=BF16, device="cuda", requires_grad=is_wanted)
        for shape, is_wanted in zip(shapes, wanted, strict=True)
    ]


@pytest.mark.parametrize("is_shared", [False, True], ids=["spare gradient", "shared gradient"])
@pytest.mark.parametrize(
    "wanted", [(True, True, True), (False, True, True), (True, True, False)], ids=str
)
def test_a_layers_backward_is_gated(wanted, is_shared):
    input, weight, bias = layer_tensors(wanted)
    output = cutlass_ext.linear(input, weight, bias, activation="relu")
    upstream = torch.randn_like(output)
    original = upstream.clone()

    def backward():
        input.grad = weight.grad = bias.grad = None
        root, seed = (output, upstream) if is_shared else ((output * upstream).sum(), None)
        root.backward(seed, retain_graph=True)

    assert not any(
        "gradient_kernel<__nv_bfloat16" in name for name in kernels_launched_by(backward)
    )

    assert torch.equal(upstream, original)
    through = torch.where(output <= 0, 0, upstream).flatten(0, 1)
    assert_product(weight.grad, through.T, input.detach().flatten(0, 1))
    if input.requires_grad:
        assert_product(input.grad.flatten(0, 1), through, weight.detach())
    if bias.requires_grad:
        assert_product(bias.grad, through.T, torch.ones_like(through[:, 0]))


@pytest.mark.parametrize("holder", ["residual", "hook", "view"])
def test_a_gradient_that_others_see_is_not_overwritten(holder):
    output = cutlass_ext.linear(*layer_tensors(), activation="relu")
    residual = torch.zeros_like(output, requires_grad=True)
    upstream = torch.randn_like(output)
    seen = []
    if holder == "residual":
        residual.register_hook(seen.append)
        output = output + residual
    else:
        output.register_hook(lambda grad: seen.append(grad if holder == "hook" else grad[:]))
    (output * upstream).sum().backward()
    assert torch.equal(seen[0], upstream)


def test_a_backward_that_is_itself_differentiated_is_recorded():
    input, weight, bias = layer_tensors()
    output = cutlass_ext.linear(input, weight, bias, activation="relu")
    upstream = torch.randn_like(output)
    (grad_weight,) = torch.autograd.grad(output, weight, upstream, create_graph=True)
    direction = torch.randn_like(grad_weight)
    (second,) = torch.autograd.grad(grad_weight, input, direction)
    through = torch.where(output <= 0, 0, upstream).flatten(0, 1)
    assert_product(second.flatten(0, 1), through, direction)
