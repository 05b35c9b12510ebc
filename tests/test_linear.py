"""`linear` and the modules."""

import pytest
import torch

import cutlass_ext
from calls import call_on, random_call
from operands import ACTIVATIONS, KINDS, for_kinds, place
from profiling import kernels_launched_by


def linear_of(call):
    return cutlass_ext.linear(call.a, call.b.T, call.bias, activation=call.activation)


@for_kinds("f16", "bf16", "f32", "f64")
@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("shape", [(1, 105, 107), (200, 136, 72), (0, 8, 8), (8, 8, 0)], ids=str)
def test_linear(device, kind, activation, shape):
    call = random_call(
        kind, device, shape, batches=((2, 3), ()), epilogue=("bias",), activation=activation
    )
    for variant in (call, call.but(a=call.a[0, 0]), call.but(bias=None)):
        variant.assert_right(linear_of(variant))


@for_kinds("bf16", "f32")
def test_a_vector_input(device, kind):
    call = random_call(kind, device, (1, 105, 107), epilogue=("bias",), activation="relu")
    call = call.but(a=call.a[0])
    call.assert_right(linear_of(call))


@for_kinds("bf16")
def test_parameters_that_start_inside_a_buffer(device, kind):
    call = random_call(kind, device, (200, 136, 72), epilogue=("bias",), activation="relu")
    call.assert_right(linear_of(call.but(b=place(call.b, "c", "offset"))))
    call.assert_right(linear_of(call.but(bias=place(call.bias, "r", "offset"))))


@pytest.mark.parametrize("bias", [True, False])
@pytest.mark.parametrize("module", [cutlass_ext.nn.Linear, cutlass_ext.nn.LinearReLU])
def test_modules_start_and_save_as_torch_linear(device, module, bias):
    def state_of(module):
        torch.manual_seed(1)
        return module(24, 40, bias, device, torch.bfloat16).state_dict()

    torch.testing.assert_close(state_of(module), state_of(torch.nn.Linear), rtol=0, atol=0)


def test_modules_apply_their_activation(device):
    input = torch.randn(7, 24, device=device)
    for activation, layer in {
        "none": cutlass_ext.nn.Linear(24, 40, device=device),
        "gelu": cutlass_ext.nn.Linear(24, 40, device=device, activation="gelu"),
        "relu": cutlass_ext.nn.LinearReLU(24, 40, device=device),
    }.items():
        call = call_on(KINDS["f32"], input, layer.weight.T, bias=layer.bias, activation=activation)
        call.assert_right(layer(input))


@pytest.mark.cuda
def test_linear_relu_is_one_launch():
    for shape in [(8192, 3072, 768), (4096, 4096, 4096)]:
        call = random_call(KINDS["bf16"], "cuda", shape, epilogue=("bias",), activation="relu")
        call.b.requires_grad_()  # What backward needs must not cost a launch either.
        kernels = kernels_launched_by(linear_of, call)
        assert len(kernels) == 1, kernels
        assert "cutlass_ext" in kernels[0]
