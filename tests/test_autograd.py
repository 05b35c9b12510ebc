"""Gradients of `gemm` and `linear`."""

import functools

import pytest
import torch
import torch.nn.functional as F

import cutlass_ext
from calls import FULL_EPILOGUE, random_call
from operands import ACTIVATIONS, BF16, F16, F32, F64, KINDS, for_kinds
from reference import ACTIVATION_FUNCTIONS, Reference

# Relative to a gradient's largest element. Its factors are themselves rounded results.
TOLERANCES = {F16: 2e-3, BF16: 1.6e-2, F32: 4e-6}


def leaves(*shapes, dtype=F64, device="cpu"):
    return [torch.randn(shape, dtype=dtype, device=device, requires_grad=True) for shape in shapes]


def assert_gradients_match(function, linear_part, activation, inputs):
    """Compares `function` with `activation(linear_part(...))` in float64."""
    wide = [tensor.detach().double().requires_grad_(tensor.requires_grad) for tensor in inputs]
    preactivation, result = linear_part(*wide), function(*inputs)
    # Near ReLU's corner, rounding picks the slope.
    upstream = torch.randn_like(result) * (preactivation.abs() > 1e-3)
    expected = ACTIVATION_FUNCTIONS[activation](preactivation)
    torch.autograd.backward([result, expected], [upstream, upstream.double()])
    for index, (tensor, reference) in enumerate(zip(inputs, wide, strict=True)):
        if tensor.requires_grad:
            tolerance = TOLERANCES[tensor.dtype] * reference.grad.abs().max()
            Reference(reference.grad, tolerance).assert_matches(
                tensor.grad, f"input {index}".__str__
            )


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_gemm_passes_gradcheck(device, activation):
    scales = torch.rand(3, 1, device=device) + 0.5, torch.rand(4, device=device) + 0.5

    def function(*inputs):
        return cutlass_ext.gemm(*inputs, *scales, alpha=0.7, beta=-1.3, activation=activation)

    inputs = leaves((2, 3, 5), (5, 4), (3, 1), (4,), device=device)
    assert torch.autograd.gradcheck(function, inputs, check_forward_ad=True)
    assert torch.autograd.gradgradcheck(function, inputs, check_fwd_over_rev=True, fast_mode=True)


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("input_shape", [(5,), (3, 5), (2, 3, 5)], ids=str)
def test_linear_passes_gradcheck(activation, input_shape):
    function = functools.partial(cutlass_ext.linear, activation=activation)
    inputs = leaves(input_shape, (4, 5), (4,))
    assert torch.autograd.gradcheck(function, inputs, check_forward_ad=True)
    assert torch.autograd.gradgradcheck(function, inputs, fast_mode=True)


@pytest.mark.parametrize("dtype", [F64, torch.complex128], ids=str)
@pytest.mark.parametrize(
    "shapes",
    [
        [(3,), (3,)],
        [(3,), (2, 3, 4)],
        [(2, 4, 3), (3,)],
        [(4, 3), (2, 3, 2)],
        [(2, 1, 2, 3), (3, 3, 2)],
    ],
    ids=str,
)
def test_vectors_and_broadcast_batches_pass_gradcheck(device, dtype, shapes):
    function = functools.partial(cutlass_ext.gemm, alpha=1 - 2j if dtype.is_complex else 2)
    inputs = leaves(*shapes, dtype=dtype, device=device)
    assert torch.autograd.gradcheck(function, inputs, check_forward_ad=True)


@for_kinds("f16", "bf16", "f32")
@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("batches", [((), ()), ((3,), ()), ((2, 1), (3,))], ids=str)
def test_gemm_gradients(device, kind, activation, batches):
    call = random_call(kind, device, (70, 89, 104), batches=batches, epilogue=FULL_EPILOGUE)
    inputs = [tensor.clone().requires_grad_() for tensor in (call.a, call.b, call.c, call.bias)]
    scales = call.scale_a, call.scale_b

    def function(*inputs):
        return cutlass_ext.gemm(*inputs, *scales, alpha=0.7, beta=1.3, activation=activation)

    def linear_part(a, b, c, bias):
        return 0.7 * (a @ b) * scales[0] * scales[1] + 1.3 * c + bias

    assert_gradients_match(function, linear_part, activation, inputs)


@for_kinds("f16", "bf16")
def test_gradients_through_a_float32_result(device, kind):
    inputs = leaves((70, 104), (104, 88), dtype=kind.a, device=device)
    inputs += leaves((88,), dtype=F32, device=device)

    def function(a, b, bias):
        return cutlass_ext.gemm(a, b, bias=bias, activation="relu", out_dtype=F32)

    assert_gradients_match(function, lambda a, b, bias: a @ b + bias, "relu", inputs)


@for_kinds("f16", "bf16", "f32")
@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("shape", [(1, 105, 107), (600, 264, 136)], ids=str)
def test_linear_gradients(device, kind, activation, shape):
    m, n, k = shape
    inputs = leaves((2, m, k), (n, k), (n,), dtype=kind.a, device=device)
    inputs[1].detach().mul_(k**-0.5)
    function = functools.partial(cutlass_ext.linear, activation=activation)
    assert_gradients_match(function, F.linear, activation, inputs)


@for_kinds("f16_int8", "bf16_int8")
@pytest.mark.parametrize("column_major", [False, True])
def test_gradient_through_an_int8_weight(device, kind, column_major):
    inputs = leaves((24, 24), dtype=kind.a, device=device)
    weight = torch.randint(-8, 8, (24, 32), dtype=torch.int8, device=device)

    def laid_out(a):
        return a.T if column_major else a

    assert_gradients_match(
        lambda a: cutlass_ext.gemm(laid_out(a), weight),
        lambda a: laid_out(a) @ weight.double(),
        "none",
        inputs,
    )


@pytest.mark.parametrize("wanted", range(3))
def test_one_gradient_alone(device, wanted):
    inputs = leaves((40, 24), (32, 24), (32,), dtype=F32, device=device)
    for index, tensor in enumerate(inputs):
        tensor.requires_grad_(index == wanted)
    function = functools.partial(cutlass_ext.linear, activation="relu")
    assert_gradients_match(function, F.linear, "relu", inputs)


@for_kinds("f16", "bf16", "f32")
@pytest.mark.parametrize("activation", ["none", "relu", "gelu"])
def test_the_stride_0_gradient_of_a_sum(device, kind, activation):
    inputs = leaves((200, 136), (264, 136), (264,), dtype=kind.a, device=device)
    result = cutlass_ext.linear(*inputs, activation=activation)
    dense = torch.autograd.grad(result, inputs, torch.ones_like(result), retain_graph=True)
    for grad, expected in zip(torch.autograd.grad(result.sum(), inputs), dense, strict=True):
        tolerance = TOLERANCES[kind.a] * expected.abs().max()
        Reference(expected.double(), tolerance).assert_matches(grad)


@for_kinds("f16", "bf16", "f32", "f64", "c64")
def test_an_empty_batch_gives_zero_gradients(device, kind):
    input, weight, bias = leaves((0, 24), (32, 24), (32,), dtype=kind.a, device=device)
    result = cutlass_ext.linear(
        input, weight, bias, activation="none" if kind.a.is_complex else "relu"
    )
    result.sum().real.backward()
    assert result.shape == (0, 32)
    assert input.grad.shape == (0, 24)
    assert torch.equal(weight.grad, torch.zeros_like(weight))
    assert torch.equal(bias.grad, torch.zeros_like(bias))


def test_autocast_keeps_large_gradients_finite(device):
    input, weight, bias = leaves((40, 24), (32, 24), (32,), dtype=F32, device=device)
    with torch.autocast(device, BF16):
        result = cutlass_ext.linear(input, weight, bias, activation="relu")
    result.backward(torch.full_like(result, 1e5))
    assert result.dtype == BF16
    for tensor in (input, weight, bias):
        assert tensor.grad.dtype == F32
        assert tensor.grad.isfinite().all()
        assert tensor.grad.abs().max() > 1e5


def test_function_transforms(device):
    input, weight = torch.randn(2, 16, 16, device=device)

    def transformed(layer):
        grad = torch.func.grad(lambda w: layer(input, w).square().sum())(weight)
        return grad, torch.func.jvp(layer, (input, weight), (weight, input))

    torch.testing.assert_close(
        transformed(functools.partial(cutlass_ext.linear, activation="silu")),
        transformed(lambda x, w: F.silu(F.linear(x, w))),
        rtol=1e-4,
        atol=1e-3,
    )


def test_a_changed_input_is_caught_by_backward(device):
    a, b = leaves((8, 8), (8, 8), dtype=F32, device=device)
    result = cutlass_ext.gemm(a, b)
    with torch.no_grad():
        torch.ops.cutlass_ext.gemm_into(b, a, a)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        result.sum().backward()


@pytest.mark.parametrize(
    ("kind", "name"), [("bf16", "scale_a"), ("int8_scaled", "scale_b"), ("e4m3", "a")]
)
def test_a_gradient_that_cannot_be_given_is_an_error(device, kind, name):
    call = random_call(KINDS[kind], device, (16, 16, 16), epilogue=("scales",))
    call = call.but(**{name: call.tensors[name].clone().requires_grad_()})
    with pytest.raises(RuntimeError, match=rf"\b{name}\b"):
        call.run().sum().backward()


def test_gemm_into_refuses_inputs_that_need_a_gradient(device):
    a, b = leaves((8, 8), (8, 8), dtype=F32, device=device)
    with pytest.raises(RuntimeError, match=r"(?i)grad|differentia"):
        torch.ops.cutlass_ext.gemm_into(torch.empty_like(a), a, b)
