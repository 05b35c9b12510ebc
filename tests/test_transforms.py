"""The operators under PyTorch's modes and transforms."""

import copy
import functools
import itertools

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.multiprocessing.reductions import StorageWeakRef
from torch.utils.checkpoint import (
    CheckpointPolicy,
    checkpoint,
    create_selective_checkpoint_contexts,
)
from torch.utils.flop_counter import FlopCounterMode

import cutlass_ext
from operands import BF16, F16, F32, INT8, INT32
from tracing import OperatorLog, assert_all_close, result_and_gradients, training_step

SAMPLES = 3


@pytest.fixture
def models(device):
    """A plain model, its converted copy, and an input."""
    layers = nn.Linear(24, 40), nn.GELU(), nn.Linear(40, 32), nn.ReLU(), nn.Linear(32, 8)
    plain = nn.Sequential(*layers).to(device)
    input = torch.randn(2, 9, 24, device=device, requires_grad=True)
    return plain, cutlass_ext.convert(copy.deepcopy(plain)), input


@pytest.mark.parametrize("dtype", [BF16, F16], ids=str)
def test_autocast_gives_pytorchs_dtypes_and_casts_a_weight_once(device, dtype):
    layer = cutlass_ext.nn.Linear(24, 24, device=device, activation="silu")
    input = torch.randn(9, 24, device=device, requires_grad=True)

    def twice(function):
        with torch.autocast(device, dtype), OperatorLog() as log:
            result = function(function(input))
        gradients = result_and_gradients(lambda _: result, [input], layer.parameters())
        return gradients, log.names.count("aten::_to_copy")

    ours, casts = twice(layer)
    expected, _ = twice(lambda x: F.silu(F.linear(x, layer.weight, layer.bias)))
    assert_all_close(ours, expected, tolerance=3e-2)
    assert casts == 2  # The input and the weight.


def test_autocast_leaves_int8_alone(device):
    a = torch.ones(16, 16, dtype=INT8, device=device)
    with torch.autocast(device, BF16):
        assert cutlass_ext.gemm(a, a).dtype == INT32


def assert_maps_in_one_call(function, tensors, dims, tolerance=1e-5):
    """`tensors` hold their samples first. Each is mapped over its entry in `dims`, or shared."""
    pairs = list(zip(tensors, dims, strict=True))
    expected = torch.stack(
        [
            function(*(each[0 if dim is None else index] for each, dim in pairs))
            for index in range(SAMPLES)
        ]
    )
    inputs = [each[0] if dim is None else each.movedim(0, dim) for each, dim in pairs]
    with OperatorLog() as log:
        result = torch.vmap(function, dims)(*inputs)
    assert len(log.activations) == 1
    assert_all_close([result], [expected], tolerance)


def mappings(count):
    """Every choice of mapped arguments, by turns over the first dimension and the last."""
    choices = itertools.product(*[(None, -(index % 2)) for index in range(count)])
    return list(choices)[1:]


def samples(*shapes, device, dtype=F32):
    return [torch.randn(SAMPLES, *shape, device=device).to(dtype) for shape in shapes]


@pytest.mark.parametrize(("dtype", "tolerance"), [(F32, 1e-5), (BF16, 8e-3)], ids=str)
@pytest.mark.parametrize(
    "shapes",
    [
        [(4, 5), (5, 6), (4, 1), (6,)],
        [(2, 4, 5), (5, 6), (6,), (6,)],
        [(4, 5), (2, 5, 6), (2, 4, 6), (6,)],
        [(5,), (2, 5, 6), (2, 6), (6,)],
        [(2, 4, 5), (5,), (4,), (1,)],
        [(5,), (5,), (), ()],
    ],
    ids=str,
)
def test_vmap_of_gemm(device, dtype, tolerance, shapes):
    function = functools.partial(cutlass_ext.gemm, alpha=0.5, beta=2, activation="silu")
    tensors = samples(*shapes, device=device, dtype=dtype)
    for dims in mappings(4):
        assert_maps_in_one_call(function, tensors, dims, tolerance)


@pytest.mark.parametrize("input_shape", [(5,), (2, 4, 5)], ids=str)
def test_vmap_of_linear(device, input_shape):
    function = functools.partial(cutlass_ext.linear, activation="relu")
    tensors = samples(input_shape, (6, 5), (6,), device=device)
    for dims in mappings(3):
        assert_maps_in_one_call(function, tensors, dims)


@pytest.mark.parametrize("scale_shapes", [[(4, 1), (6,)], [(), (1,)]], ids=str)
def test_vmap_of_scales(device, scale_shapes):
    def function(a, b, scale_a, scale_b):
        return cutlass_ext.gemm(a, b, None, None, scale_a, scale_b)

    operands = [(9 * each).to(INT8) for each in samples((4, 5), (5, 6), device=device)]
    tensors = operands + samples(*scale_shapes, device=device)
    for dims in mappings(4):
        assert_maps_in_one_call(function, tensors, dims)


def test_vmap_of_a_bias_saturates_an_int8_result(device):
    def function(a, b, bias):
        return cutlass_ext.gemm(a, b, bias=bias, out_dtype=INT8)

    a, b, bias = samples((4, 5), (5, 6), (6,), device=device)
    tensors = (9 * a).to(INT8), (9 * b).to(INT8), (200 * bias).to(INT32)
    assert_maps_in_one_call(function, tensors, (0, None, 0), tolerance=0)


def test_vmap_of_gemm_into(device):
    out, a, b = samples((4, 6), (4, 5), (5, 6), device=device)
    expected = out + a @ b
    accumulate = torch.vmap(lambda out, a, b: cutlass_ext.gemm(a, b, out, out=out))
    accumulate(out, a, b)
    assert_all_close([out], [expected])
    with pytest.raises(RuntimeError, match="out is not mapped"):
        torch.vmap(lambda a: cutlass_ext.gemm(a, b[0], out=out[0]))(a)


def per_sample_gradients(model, input):
    def loss(parameters, sample):
        return torch.func.functional_call(model, parameters, sample).square().sum()

    gradients = torch.vmap(torch.func.grad(loss), (None, 0))(dict(model.named_parameters()), input)
    return list(gradients.values())


TRANSFORMS = {
    "vmap of grad": per_sample_gradients,
    "vmap of vmap": lambda model, input: [torch.vmap(torch.vmap(model))(input)],
    "backward of vmap": lambda model, x: result_and_gradients(torch.vmap(model), [x]),
    "jvp": lambda model, input: torch.func.jvp(model, (input,), (input.cos(),)),
    "jacrev": lambda model, input: [torch.func.jacrev(model)(input[0, 0])],
    "jacfwd": lambda model, input: [torch.func.jacfwd(model)(input[0, 0])],
    "hessian": lambda model, x: [torch.func.hessian(lambda y: model(y).sin().sum())(x[0, 0])],
}


@pytest.mark.filterwarnings("error:There is a performance drop")
@pytest.mark.parametrize("name", TRANSFORMS)
def test_composed_transforms(models, name):
    plain, converted, input = models
    assert_all_close(TRANSFORMS[name](converted, input), TRANSFORMS[name](plain, input))


def test_vmap_under_autocast(models):
    plain, converted, input = models
    with torch.autocast(input.device.type, BF16):
        assert_all_close([torch.vmap(converted)(input)], [plain(input)], tolerance=3e-2)


def test_vmap_compiles_for_any_size(models, fresh_compiler):
    plain, converted, input = models
    compiled = torch.compile(
        torch.vmap(converted), backend="aot_eager", dynamic=True, fullgraph=True
    )
    assert_all_close([compiled(input)], [plain(input)])


@pytest.mark.parametrize("backend", ["eager", "aot_eager"])
def test_compiled_autograd(models, backend, fresh_compiler):
    plain, converted, input = models
    graphs = []

    def compiler(graph):
        graphs.append(graph)
        return torch.compile(graph, backend=backend, fullgraph=True)

    for sample in (input, input.detach().flip(0).requires_grad_()):
        with torch._dynamo.compiled_autograd._enable(compiler):
            ours = training_step(converted, sample)
        assert_all_close(ours, training_step(plain, sample))
    (graph,) = graphs
    assert "CutlassExtGemmBackward" in graph.code


@pytest.mark.parametrize("reentrant", [False, True])
def test_activation_checkpointing(models, reentrant):
    plain, converted, input = models
    plain(input).square().sum().backward()
    checkpoint(converted, input, use_reentrant=reentrant).square().sum().backward()
    assert_all_close(*([each.grad for each in model.parameters()] for model in (converted, plain)))


def test_selective_checkpointing_recomputes_no_saved_product(models):
    plain, converted, input = models

    def policy(context, operator, *arguments, **keywords):
        is_ours = operator.namespace == "cutlass_ext"
        return CheckpointPolicy.MUST_SAVE if is_ours else CheckpointPolicy.PREFER_RECOMPUTE

    contexts = functools.partial(create_selective_checkpoint_contexts, policy)
    function = functools.partial(checkpoint, converted, use_reentrant=False, context_fn=contexts)
    with OperatorLog() as log:
        ours = result_and_gradients(function, [input], converted.parameters())
    assert_all_close(ours, training_step(plain, input))
    assert len(log.activations) == 3 + 6


def flops_of(function, *arguments, **keywords):
    with FlopCounterMode(display=False) as counter:
        function(*arguments, **keywords)
    return counter.get_total_flops()


def test_flops_are_counted_as_pytorchs(models):
    plain, converted, input = models
    expected = flops_of(lambda: plain(input).sum().backward())
    assert flops_of(lambda: converted(input).sum().backward()) == expected > 0
    a, b, out = samples((4, 5), (5, 6), (4, 6), device=input.device)
    assert flops_of(cutlass_ext.gemm, a, b, out=out) == flops_of(torch.bmm, a, b)


def test_inference_mode(models):
    plain, converted, input = models
    with torch.inference_mode():
        with OperatorLog() as log:
            result = converted(input)
        assert_all_close([result], [plain(input)])
        square = cutlass_ext.gemm(result.mT, result, out=result.new_empty(2, 8, 8))
        assert_all_close([square], [result.mT @ result])
    assert result.is_inference()
    assert log.names == ["cutlass_ext::linear"] * 3


def test_backward_frees_the_activation_before_its_products(device):
    result = cutlass_ext.nn.LinearReLU(24, 40, device=device)(torch.randn(9, 24, device=device))
    storage, loss, is_freed = StorageWeakRef(result.untyped_storage()), result.sum(), {}
    del result

    class Watcher(OperatorLog):
        def __torch_dispatch__(self, operator, *rest, **keywords):
            is_freed[operator.name()] = storage.expired()
            return super().__torch_dispatch__(operator, *rest, **keywords)

    for is_last in (False, True):
        with Watcher():
            loss.backward(retain_graph=not is_last)
        assert is_freed["cutlass_ext::gemm"] == is_last
