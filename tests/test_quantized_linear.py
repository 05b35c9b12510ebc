"""The operator behind quantised layers."""

import math
import random

import pytest
import torch
import torch.nn.functional as F

from kernel_table import TRUNCATING_KERNELS, WIDENING_KERNELS, plans_of, variants
from operands import ACTIVATIONS, BF16, F16, F32, F64
from quantized_layers import INPUT_DTYPES, SCHEMES, layer_kind_of, ops, random_layer
from reference import ACTIVATION_FUNCTIONS

each_scheme = pytest.mark.parametrize("scheme", SCHEMES)
each_dtype = pytest.mark.parametrize("dtype", INPUT_DTYPES, ids=str)

SHAPES = [
    (1, 256, 512),
    (17, 130, 200),
    (300, 264, 1040),
    (1, 1, 1),
    (3, 105, 107),
    (2, 3, 5, 40, 136),
    (33, 70),
    (0, 8, 128),
    (4, 0, 128),
    (4, 8, 0),
    (2, 4, 70001),
]


@each_scheme
@each_dtype
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_any_shape(device, scheme, dtype, shape):
    random_layer(scheme, device, shape, dtype, activation="relu").check()


@each_scheme
@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("bias", [None, BF16, F32], ids=str)
def test_each_epilogue(device, scheme, activation, bias):
    layer = random_layer(scheme, device, (40, 384, 512), BF16, activation=activation)
    layer.but(bias=bias and layer.bias.to(bias)).check()


@each_scheme
@pytest.mark.parametrize("placement", ["padded", "offset", "unaligned", "strided"])
def test_any_strides(device, scheme, placement):
    layer = random_layer(scheme, device, (3, 9, 136, 272), F16, placement=placement)
    layer.check()
    layer.but(input=layer.input.transpose(0, 1)).check()
    layer.but(input=layer.input[0].T.contiguous().T, weight=layer.weight.T.contiguous().T).check()
    layer.but(input=layer.input[0, :1].expand(7, -1)).check()


@pytest.mark.parametrize("dtype", [F16, BF16], ids=str)
@pytest.mark.parametrize("scheme", ["w8a16", "w4a16"])
def test_every_code_is_widened_exactly(device, scheme, dtype):
    layer = random_layer(scheme, device, (256, 256, 256), dtype, bias=False)
    codes = torch.arange(256, device=device)
    layer.weight.copy_((codes[:, None] + codes[: layer.weight.size(1)]).to(layer.weight.dtype))
    layer = layer.but(input=torch.eye(256, dtype=dtype, device=device))
    expected = layer.weight_values().float().to(dtype)
    cheapest = (
        {plan["kernel"]: plan for plan in reversed(layer.plans())} if device == "cuda" else {}
    )
    for plan in [None, *cheapest.values()]:
        assert torch.equal(layer.run(plan), expected.T), plan


@each_scheme
@each_dtype
@pytest.mark.parametrize(("n", "k"), [(1, 8), (70, 107), (33, 200), (130, 1024), (0, 8), (8, 0)])
def test_dequantize(device, scheme, dtype, n, k):
    layer = random_layer(scheme, device, (1, n, k), dtype)
    result = ops._dequantize(layer.weight, layer.scale, k, dtype)
    assert result.is_contiguous()
    assert torch.equal(result, layer.weight_values().float().to(dtype))


@each_scheme
@each_dtype
def test_a_row_of_zeros_stays_finite_and_a_non_finite_one_stays_apart(device, scheme, dtype):
    layer = random_layer(scheme, device, (5, 64, 256), dtype)
    clean = layer.run()
    layer.input[0], layer.input[1, 7], layer.input[2, -1] = 0, math.nan, math.inf
    result = layer.run()
    assert torch.equal(result[0], layer.bias)
    assert result[1].isnan().all()
    assert not result[2].isfinite().any()
    assert torch.equal(result[3:], clean[3:])


@pytest.mark.cuda
@pytest.mark.parametrize("kernel", TRUNCATING_KERNELS)
@pytest.mark.parametrize("k", [32, 80, 96])
def test_fp8_with_less_than_a_stage_of_k(kernel, k):
    scheme, dtype = layer_kind_of(kernel)
    layer = random_layer(scheme, "cuda", (549, 600, k), dtype)
    layer.check(plans_of(kernel, layer.plans())[0])


@pytest.mark.cuda
@pytest.mark.parametrize("kernel", WIDENING_KERNELS + TRUNCATING_KERNELS)
@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ((1, 1032, 2192), {}),
        ((549, 600, 1104), {"activation": "relu"}),
        ((37, 604, 8208), {"activation": "silu"}),
        ((300, 264, 528), {"activation": "gelu", "placement": "offset"}),
        ((1300, 7000, 144), {"bias": False}),
    ],
    ids=["one_row", "ragged", "deep_unaligned_result", "offset", "many_tiles"],
)
def test_kernel(kernel, shape, options):
    scheme, dtype = layer_kind_of(kernel)
    layer = random_layer(scheme, "cuda", shape, dtype, **options)
    plans = variants(plans_of(kernel, layer.plans()))
    for plan in [plans[0], *random.Random(kernel).sample(plans[1:], min(len(plans) - 1, 8))]:
        assert torch.equal(layer.check(plan), layer.run(plan)), f"not repeatable: {plan}"


@pytest.mark.cuda
@pytest.mark.parametrize("scheme", ["w8a16", "w4a16"])
def test_a_few_rows_need_no_widened_copy(scheme):
    layer = random_layer(scheme, "cuda", (8, 4096, 4096), BF16)
    assert not layer.plans()[0]["repack"]
    layer.check()


@pytest.mark.cuda
@pytest.mark.parametrize("scheme", ["w8a8", "fp8"])
def test_many_rows_are_rounded_in_pieces(scheme):
    layer = random_layer(scheme, "cuda", (1000, 16, 4096), BF16)
    tall = layer.but(input=layer.input.repeat(40, 1))
    torch.cuda.reset_peak_memory_stats()
    result = tall.run()
    assert torch.cuda.max_memory_allocated() - torch.cuda.memory_allocated() < 128 << 20
    for part in result.split(1000)[::13]:
        layer.assert_right(part)


@each_scheme
@each_dtype
@pytest.mark.parametrize("activation", ["none", "relu", "silu"])
def test_derivatives_are_those_of_the_dequantized_layer(device, scheme, dtype, activation):
    layer = random_layer(scheme, device, (2, 9, 48, 200), dtype, activation=activation)
    leaves = [tensor.clone().requires_grad_() for tensor in (layer.input, layer.bias)]
    result = layer.but(input=leaves[0], bias=leaves[1]).run()
    upstream, tangent = torch.randn_like(result), torch.randn_like(layer.input)
    _, derivative = torch.func.jvp(
        lambda input: ops.quantized_linear(
            input, *layer.tensors[1:], scheme=scheme, activation=activation
        ),
        (layer.input,),
        (tangent,),
    )

    argument = layer.but(activation="none").run().double().requires_grad_()
    (slope,) = torch.autograd.grad(ACTIVATION_FUNCTIONS[activation](argument).sum(), argument)
    through, weight = upstream * slope, layer.weight_values()
    expected = through @ weight, through.sum((0, 1)), F.linear(tangent.double(), weight) * slope
    actual = *torch.autograd.grad(result, leaves, upstream), derivative
    for got, wanted in zip(actual, expected, strict=True):
        bound = 4 * torch.finfo(dtype).eps * wanted.abs().max().item()
        torch.testing.assert_close(got.double(), wanted, rtol=0, atol=bound)


@pytest.mark.parametrize("scheme", ["w8a16", "w4a16"])
def test_backward_dequantizes_a_large_weight_in_slices(device, scheme):
    layer = random_layer(scheme, device, (2, 60000, 1300), F32, bias=False, placement="bare")
    leaf, sampled = layer.input.requires_grad_(), slice(None, None, 997)
    result = layer.run()[:, sampled]
    upstream = torch.randn_like(result)
    with torch.profiler.profile(
        activities=[torch.profiler.ProfilerActivity.CPU], record_shapes=True
    ) as profile:
        (grad,) = torch.autograd.grad(result, leaf, upstream)
    slices = [event for event in profile.events() if event.name == "cutlass_ext::_dequantize"]
    assert sorted(event.concrete_inputs[2] for event in slices) == [276, 1024]

    scale = layer.scale[:, sampled] if scheme == "w4a16" else layer.scale[sampled]
    weight = layer.but(weight=layer.weight[sampled], scale=scale).weight_values()
    torch.testing.assert_close(grad.double(), upstream.double() @ weight, rtol=0, atol=1e-6)


@each_scheme
def test_autocast_lowers_the_input_alone(device, scheme):
    layer = random_layer(scheme, device, (5, 64, 256), F32)
    with torch.autocast(device, F16):
        result = layer.run()
    assert torch.equal(result, layer.but(input=layer.input.half()).run())


@each_scheme
def test_opcheck(scheme):
    layer = random_layer(scheme, "cpu", (2, 5, 16, 136), F32, placement="bare")
    layer.input.requires_grad_()
    # test_schema compares the arguments before and after, which PyTorch cannot do in fp8.
    checks = ["test_autograd_registration", "test_faketensor", "test_aot_dispatch_dynamic"]
    torch.library.opcheck(
        ops.quantized_linear, layer.tensors, {"scheme": scheme}, test_utils=checks
    )


@pytest.mark.parametrize("scheme", ["w8a16", "w4a16"])
@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda layer: {"scheme": "int3"}, "scheme is 'int3'"),
        (lambda layer: {"scheme": "fp8"}, "weight has dtype u?int8, expected float8_e4m3fn"),
        (lambda layer: {"input": layer.input.to(F64)}, "input has dtype float64"),
        (lambda layer: {"input": layer.input[:, :100]}, r"weight has shape .* 100 features"),
        (lambda layer: {"weight": layer.weight[0]}, "weight has shape"),
        (lambda layer: {"scale": layer.scale.half()}, "scale has dtype float16"),
        (lambda layer: {"scale": layer.scale[1:]}, "scale has shape"),
        (
            lambda layer: {"scale": layer.scale.clone().requires_grad_()},
            "scale requires a gradient",
        ),
        (lambda layer: {"bias": layer.bias.half()}, "bias has dtype float16"),
        (lambda layer: {"bias": layer.bias[1:]}, "bias has shape"),
        (lambda layer: {"bias": layer.bias.to("meta")}, "bias is on meta"),
    ],
)
def test_bad_arguments(device, scheme, change, message):
    layer = random_layer(scheme, device, (5, 64, 256), BF16)
    with pytest.raises(RuntimeError, match=message):
        layer.but(**change(layer)).run()
    layer.check()
