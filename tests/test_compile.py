"""The operators under PyTorch's tracing and compilation."""

import functools

import pytest
import torch
from torch._inductor.utils import run_and_get_code

import cutlass_ext
from calls import FULL_EPILOGUE, random_call
from operands import KINDS, for_kinds

OPS = torch.ops.cutlass_ext


def assert_passes_opcheck(operator, arguments, keywords, **options):
    outcomes = torch.library.opcheck(operator, tuple(arguments), keywords, **options)
    assert set(outcomes.values()) == {"SUCCESS"}


@for_kinds("bf16", "f32", "int8", "int8_scaled")
def test_opcheck_gemm(device, kind):
    call = random_call(kind, device, (9, 10, 11), batches=((2,), ()), epilogue=FULL_EPILOGUE)
    tensors = [
        tensor.clone().requires_grad_(kind.a.is_floating_point and "scale" not in name)
        for name, tensor in call.tensors.items()
    ]
    keywords = {"alpha": call.alpha, "beta": call.beta, "activation": kind.activations[-1]}
    assert_passes_opcheck(OPS.gemm.default, tensors, keywords)


def test_opcheck_gemm_into(device):
    out, a, b, c = (torch.randn(9, 9, device=device) for _ in range(4))
    assert_passes_opcheck(OPS.gemm_into.default, (out, a, b, c), {"activation": "relu"})


@pytest.mark.parametrize("activation", ["relu", "gelu"])
def test_opcheck_linear(device, activation):
    shapes = (2, 9, 11), (10, 11), (10,)
    tensors = [torch.randn(shape, device=device, requires_grad=True) for shape in shapes]
    assert_passes_opcheck(OPS.linear.default, tensors, {"activation": activation})


@for_kinds(devices=["cpu"])
def test_meta_tensors_give_the_shape_and_type(device, kind):
    call = random_call(kind, device, (9, 10, 11), batches=((2, 1), (3,)), epilogue=FULL_EPILOGUE)
    result = call.but(**{name: tensor.to("meta") for name, tensor in call.tensors.items()}).run()
    assert (result.shape, result.dtype) == ((2, 3, 9, 10), call.out_dtype)
    assert result.is_contiguous()


@pytest.fixture
def compile_once():
    """`torch.compile` for any size, without caches, and with a second compilation as an error."""
    torch.compiler.reset()
    with (
        torch.compiler.config.patch(force_disable_caches=True),
        torch._dynamo.config.patch(error_on_recompile=True),
    ):
        yield functools.partial(torch.compile, fullgraph=True, dynamic=True)


@pytest.mark.parametrize(
    "backend", ["aot_eager", pytest.param("inductor", marks=pytest.mark.compile)]
)
def test_one_compilation_trains_on_every_batch_size(device, backend, compile_once):
    layer = cutlass_ext.nn.LinearReLU(24, 40, device=device)
    head = torch.randn(40, 16, device=device, requires_grad=True)

    def model(input):
        return cutlass_ext.gemm(layer(input), head, alpha=0.5, activation="gelu")

    def step(model, input):
        result = model(input)
        return result, torch.autograd.grad(result.sum(), [input, head, *layer.parameters()])

    compiled = compile_once(model, backend=backend)
    for m in (8, 17, 300):
        input = torch.randn(m, 24, device=device, requires_grad=True)
        torch.testing.assert_close(step(compiled, input), step(model, input), rtol=1e-4, atol=1e-4)


def test_accumulating_in_place_compiles(device, compile_once):
    def accumulate(out, a, b):
        cutlass_ext.gemm(a, b, out, out=out)

    compiled = compile_once(accumulate, backend="aot_eager")
    for m in (8, 17):
        call = random_call(KINDS["f32"], device, (m, 24, 40), placement="bare", epilogue=("c",))
        out = call.c.clone()
        compiled(out, call.a.clone(), call.b.clone())
        call.assert_right(out)


def residual_into_a_clone(x, w):
    x = x.sin()
    out = x.clone()
    return cutlass_ext.gemm(x, w, out, out=out)


@pytest.mark.compile
@pytest.mark.parametrize(
    "function",
    [
        residual_into_a_clone,
        lambda x, w: cutlass_ext.gemm(x.clone(), w, out=x),
        lambda x, w: cutlass_ext.gemm(w, w, x.T.clone(), x[0].clone(), out=x),
    ],
    ids=["out", "operand", "addends"],
)
def test_inductor_keeps_a_clone_apart_from_out(device, function, compile_once):
    x, w = torch.randn(8, 8, device=device), torch.randn(8, 8, device=device)
    expected = function(x.clone(), w)
    torch.testing.assert_close(compile_once(function)(x, w), expected, rtol=1e-4, atol=1e-4)


@pytest.mark.compile
def test_inductor_accumulates_without_a_copy(device, compile_once):
    compiled = compile_once(lambda out, a: cutlass_ext.gemm(a, a, out, out=out))
    _, (code,) = run_and_get_code(compiled, *(torch.randn(8, 8, device=device) for _ in range(2)))
    assert "gemm_into" in code
    assert "fused" not in code
