"""The mask that a layer with ReLU keeps, and the product that it gates in backward."""

import itertools
import math

import pytest
import torch
from torch.utils.checkpoint import checkpoint
from torch.utils.flop_counter import FlopCounterMode

import cutlass_ext
from kernel_table import GATED_KERNELS, family_of, gated_plans, needs_hopper, variants
from operands import BF16, F16, KINDS, place
from profiling import kernels_launched_by
from reference import Reference

pytestmark = [pytest.mark.cuda, needs_hopper]

ops = torch.ops.cutlass_ext

# Tokens, then the layer's outputs and inputs.
SHAPES = [(64, 8, 8), (1100, 552, 600), (4133, 72, 136), (200, 2504, 3704)]
MASKED_LAYER = (16400, 1000, 64)


def random_layer(dtype, shape):
    tokens, outputs, inputs = shape
    shapes = (tokens, inputs), (outputs, inputs), (outputs,), (tokens, outputs)
    return [torch.randn(shape, dtype=dtype, device="cuda") for shape in shapes]


def assert_product(actual, left, right):
    left, right = left.detach().double(), right.detach().double()
    expected = left @ right
    rounding = torch.finfo(actual.dtype).eps * expected.abs()
    Reference(expected, rounding + 2e-6 * (left.abs() @ right.abs()) + 1e-7).assert_matches(actual)


def assert_gradients(through, input, grad_weight, grad_bias):
    assert_product(grad_weight, through.T, input)
    assert_product(grad_bias, through.T, torch.ones_like(input[:, 0]))


@pytest.mark.parametrize("dtype", [F16, BF16], ids=str)
def test_every_plan_writes_the_mask_of_its_result(dtype):
    input, weight, bias, grad = random_layer(dtype, (300, 552, 520))
    bias[3] = math.nan
    weight[4], bias[4] = 0, 0
    # Positive until it is rounded to float16.
    bias = bias.float()
    weight[5], bias[5] = 0, 1e-9
    for candidate in itertools.count():
        try:
            result, mask = ops._linear_with_mask(input, weight, bias, candidate)
        except RuntimeError as error:
            assert f"has {candidate} plans" in str(error)
            break
        through, _, _ = ops._gated_gemm(grad, mask, input, True, None)
        assert torch.equal(through, torch.where(result <= 0, 0, grad)), candidate
    assert candidate > 50


@pytest.mark.parametrize("shape", SHAPES, ids=str)
@pytest.mark.parametrize("kernel", GATED_KERNELS)
def test_gated_kernel(kernel, shape):
    input, weight, bias, grad = random_layer(KINDS[family_of(kernel)].a, shape)
    result, mask = ops._linear_with_mask(input, weight, bias, 0)
    grad[result <= 0] = math.inf
    expected = torch.where(result <= 0, 0, grad)
    for plan in variants(gated_plans(kernel, (grad, mask, input))):
        torch.full_like(grad, math.nan)  # Poisons the block that `through` gets.
        through, *gradients = ops._gated_gemm(grad, mask, input, True, grad.dtype, plan["index"])
        assert torch.equal(through, expected), plan
        assert_gradients(expected, input, *gradients)

        _, *again = ops._gated_gemm(grad, mask, input, True, torch.float32, plan["index"])
        assert torch.equal(again[0], gradients[0])
        assert torch.equal(again[1].to(grad.dtype), gradients[1])


class Layer:
    """A layer that is large enough to keep a mask, with batches of tokens."""

    def __init__(self, wanted=(True, True, True)):
        input, weight, bias, upstream = random_layer(BF16, MASKED_LAYER)
        self.upstream = upstream.unflatten(0, (4, -1))
        tensors = input.unflatten(0, (4, -1)), weight, bias
        self.leaves = [
            tensor.requires_grad_(on) for tensor, on in zip(tensors, wanted, strict=True)
        ]

    def __call__(self):
        return cutlass_ext.linear(*self.leaves, activation="relu")

    def through(self, upstream):
        return torch.where(self() <= 0, 0, upstream).flatten(0, 1)

    def assert_gradients(self, upstream):
        input, weight, bias = self.leaves
        through = self.through(upstream)
        assert_product(weight.grad, through.T, input.flatten(0, 1))
        if input.requires_grad:
            assert_product(input.grad.flatten(0, 1), through, weight)
        if bias.requires_grad:
            assert_product(bias.grad, through.T, torch.ones_like(through[:, 0]))


def test_a_layer_keeps_a_mask_instead_of_its_result_and_makes_no_pass():
    layer = Layer()
    before = torch.cuda.memory_stats()["requested_bytes.all.current"]
    total = layer().sum()
    kept = torch.cuda.memory_stats()["requested_bytes.all.current"] - before
    assert total.requires_grad and kept < layer.upstream.nbytes / 14
    output = layer()
    names = kernels_launched_by(lambda: output.backward(layer.upstream, retain_graph=True))
    assert not any("gradient_kernel<__nv_bfloat16" in name for name in names)


@pytest.mark.parametrize(
    "wanted", [(True, True, True), (False, True, True), (True, True, False)], ids=str
)
@pytest.mark.parametrize("placement", ["packed", "unaligned", "strided", "expanded"])
def test_gradients(wanted, placement):
    layer = Layer(wanted)
    upstream = layer.upstream
    upstream = (
        upstream[0, 0, 0].expand_as(upstream)
        if placement == "expanded"
        else place(upstream, "r", placement)
    )
    original = upstream.clone()
    layer().backward(upstream)
    assert torch.equal(upstream, original)
    layer.assert_gradients(upstream)


def test_the_result_may_be_changed_in_place():
    layer = Layer()
    layer().neg_().backward(layer.upstream)
    layer.assert_gradients(-layer.upstream)


@pytest.mark.parametrize("reentrant", [False, True])
def test_checkpointing(reentrant):
    layer = Layer()
    checkpoint(lambda _: layer(), layer.leaves[0], use_reentrant=reentrant).backward(layer.upstream)
    layer.assert_gradients(layer.upstream)


def test_a_checkpoint_may_be_recomputed_under_a_dispatch_mode():
    layer = Layer()
    output = checkpoint(lambda _: layer(), layer.leaves[0], use_reentrant=False)
    with FlopCounterMode(display=False):
        output.backward(layer.upstream)
    layer.assert_gradients(layer.upstream)


def test_compiled_autograd(fresh_compiler):
    layer = Layer()
    output = layer()
    with torch._dynamo.compiled_autograd._enable(torch.compile(backend="aot_eager")):
        output.backward(layer.upstream)
    layer.assert_gradients(layer.upstream)


def test_batched_gradients_of_the_input_alone():
    layer = Layer()
    input, weight, _ = layer.leaves
    upstreams = torch.stack([layer.upstream, layer.upstream.flip(0)])
    (gradients,) = torch.autograd.grad(layer(), input, upstreams, is_grads_batched=True)
    for gradient, upstream in zip(gradients, upstreams, strict=True):
        assert_product(gradient.flatten(0, 1), layer.through(upstream), weight)


def test_a_backward_that_is_itself_differentiated_is_recorded():
    layer = Layer()
    input, weight, _ = layer.leaves
    (grad_weight,) = torch.autograd.grad(layer(), weight, layer.upstream, create_graph=True)
    direction = torch.randn_like(grad_weight)
    (second,) = torch.autograd.grad(grad_weight, input, direction)
    assert_product(second.flatten(0, 1), layer.through(layer.upstream), direction)
