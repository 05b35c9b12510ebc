"""`quantize` rounds a model's weights, and the model goes on working as a model."""

import copy
import io
import pickle
import weakref

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.utils import parametrizations, prune
from torch.utils.flop_counter import FlopCounterMode

import cutlass_ext
from cutlass_ext import _quantize, _quantize_weights, quantize
from cutlass_ext.nn import QuantizedLinear
from quantized_models import (
    PRODUCT,
    SCHEMES,
    TOLERANCES,
    WIDTH,
    bits,
    each_scheme,
    layer_of,
    mlp,
    operators_of,
    quantize_with_reference,
    schemes_in,
)
from tracing import assert_all_close, result_and_gradients


class Tagged(nn.Linear):
    tag = "kept"


class Doubled(nn.Linear):
    def forward(self, input):
        return 2 * super().forward(input)


class LoRA(nn.Module):
    def __init__(self, base):
        super().__init__()
        self.base = base
        self.down = nn.Linear(base.in_features, 4, bias=False, device=base.weight.device)
        self.up = nn.Linear(4, base.out_features, bias=False, device=base.weight.device)
        nn.init.zeros_(self.up.weight)

    def forward(self, input):
        return self.base(input) + self.up(self.down(input))


# Which layers


@each_scheme
def test_a_model_runs_and_differentiates_on_fused_quantised_products(scheme, device):
    model, input = mlp(device), torch.randn(2, 5, WIDTH, device=device, requires_grad=True)
    reference = quantize_with_reference(model, scheme)
    assert_all_close(
        result_and_gradients(model, [input], [model[0].bias]),
        result_and_gradients(reference, [input], [reference[0].bias]),
        TOLERANCES[scheme],
    )
    with torch.no_grad():
        log = operators_of(model, input)
    assert log.names == [PRODUCT, PRODUCT]
    assert log.activations == ["gelu", "none"]


@pytest.mark.parametrize(
    "make",
    [
        lambda: nn.Linear(WIDTH, 24),
        lambda: Tagged(WIDTH, 24),
        lambda: cutlass_ext.convert(Tagged(WIDTH, 24)),
        lambda: cutlass_ext.nn.Linear(WIDTH, 24, activation="silu"),
        lambda: cutlass_ext.nn.LinearReLU(WIDTH, 24),
        lambda: pytest.importorskip("transformers").Conv1D(24, WIDTH),
        lambda: cutlass_ext.convert(pytest.importorskip("transformers").Conv1D(24, WIDTH)),
    ],
    ids=["plain", "subclass", "converted", "ours", "relu", "conv1d", "converted-conv1d"],
)
def test_each_kind_of_layer_is_quantised_in_place_and_can_be_copied(make):
    layer, input = make(), torch.randn(3, WIDTH)
    reference = quantize_with_reference(layer, "w4a16")
    assert isinstance(layer, QuantizedLinear)
    assert isinstance(layer, Tagged) == isinstance(reference, Tagged)
    assert layer.weight.shape == reference.weight.shape
    assert "scheme=w4a16" in repr(layer)
    assert_all_close([layer(input)], [reference(input)], TOLERANCES["w4a16"])
    assert torch.equal(pickled(layer)(input), layer(input))


def pickled(model):
    file = io.BytesIO()
    torch.save(model, file)
    file.seek(0)
    return torch.load(file, weights_only=False)


@pytest.mark.parametrize(
    ("change", "function"),
    [(cutlass_ext.convert, b"_new_converted"), (lambda x: quantize(x, "fp8"), b"_new_quantized")],
)
def test_layers_in_earlier_pickles_are_still_found(change, function):
    saved = b"ccutlass_ext._convert\n%s\n(ctorch.nn.modules.linear\nLinear\ntR." % function
    assert type(pickle.loads(saved)) is type(change(nn.Linear(8, 8)))


@each_scheme
@pytest.mark.parametrize("duplicate", [copy.deepcopy, pickled])
def test_a_copy_is_independent_and_still_guards_its_loading(scheme, duplicate):
    model, input = quantize(mlp(), scheme), torch.randn(3, WIDTH)
    expected, twin = model(input), duplicate(model)
    model.load_state_dict(quantize(mlp(), scheme).state_dict())
    del model
    with pytest.raises(RuntimeError, match="not quantised"):
        twin.load_state_dict(mlp().state_dict())
    assert torch.equal(twin(input), expected)


def test_convert_before_or_after_changes_nothing():
    model, input = mlp(), torch.randn(3, WIDTH)
    before = quantize(cutlass_ext.convert(copy.deepcopy(model)), "w8a16")
    after = cutlass_ext.convert(quantize(copy.deepcopy(model), "w8a16"))
    expected = quantize(model, "w8a16")(input)
    for each in (before, after):
        assert torch.equal(each(input), expected)
        with torch.no_grad():
            assert operators_of(each, input).activations == ["gelu", "none"]


def test_hooks_survive_and_see_the_result_before_the_activation():
    model, seen = mlp(), []
    model[0].register_forward_hook(lambda _, __, result: seen.append(result))
    quantize(model, "w8a16")(torch.randn(3, WIDTH))
    assert len(seen) == 1
    assert seen[0].min() < -0.2  # Under the least value of GELU.


def test_filter_and_further_calls_mix_schemes():
    model = mlp()
    assert quantize(model, "w4a16", filter=lambda _, layer: layer.out_features == 40) is model
    assert schemes_in(model) == {"0": "w4a16"}
    with pytest.raises(ValueError, match="layer '0' is already quantised as w4a16"):
        quantize(model, "fp8")
    assert schemes_in(model) == {"0": "w4a16"}
    quantize(model, "fp8", filter=lambda name, _: name != "0")
    assert schemes_in(model) == {"0": "w4a16", "2": "fp8"}


def test_a_second_call_with_the_same_scheme_changes_nothing():
    model = quantize(mlp(), "w8a8")
    codes = model[0].quantized_weight
    assert quantize(model, "w8a8")[0].quantized_weight is codes
    assert len(model._load_state_dict_pre_hooks) == 1


@pytest.mark.parametrize(
    "make",
    [
        lambda: Doubled(8, 8),
        lambda: nn.LazyLinear(8),
        lambda: nn.Linear(8, 8, dtype=torch.complex64),
        lambda: parametrizations.weight_norm(nn.Linear(8, 8)),
        lambda: prune.identity(nn.Linear(8, 8), "weight"),
        lambda: layer_of(torch.eye(8).to_sparse()),
    ],
    ids=["own-forward", "lazy", "complex", "parametrised", "pruned", "sparse"],
)
def test_an_unusual_layer_is_left_with_a_warning(make):
    model = nn.Sequential(nn.Linear(8, 8), make())
    with pytest.warns(UserWarning, match="layer '1' is not quantised"):
        quantize(model, "w8a16")
    assert schemes_in(model) == {"0": "w8a16"}


@pytest.mark.parametrize("value", [float("nan"), float("inf"), -float("inf"), 1e300])
def test_a_weight_that_is_not_finite_is_named_and_nothing_changes(value, device):
    model = mlp(device).double()
    model[2].weight.data[3, 5] = value
    with pytest.raises(ValueError, match="layer '2' is not finite"):
        quantize(model, "w8a16")
    assert [type(each) for each in model.modules()] == [type(each) for each in mlp().modules()]


def test_bad_arguments():
    with pytest.raises(ValueError, match="scheme is 'int8', expected one of w8a16, w4a16"):
        quantize(mlp(), "int8")
    with pytest.raises(TypeError, match="model is a Tensor"):
        quantize(torch.ones(2, 2), "fp8")
    with pytest.raises(TypeError, match="made by quantize"):
        QuantizedLinear(8, 8)


def test_each_floating_weight_is_freed_before_the_next_is_rounded(monkeypatch):
    model = nn.Sequential(*(nn.Linear(8, 8) for _ in range(3)))
    weights, alive = [weakref.ref(each.weight) for each in model], []

    def round_weight(*arguments):
        alive.append(sum(each() is not None for each in weights))
        return _quantize_weights.round_weight(*arguments)

    monkeypatch.setattr(_quantize, "round_weight", round_weight)
    quantize(model, "w4a16")
    assert alive == [3, 2, 1]
    assert all(each() is None for each in weights)


# Ties


@pytest.mark.parametrize("tie", [lambda weight: weight, nn.Parameter], ids=["object", "memory"])
def test_a_weight_tied_to_an_embedding_stays(tie):
    model = nn.Sequential(nn.Embedding(50, 8), nn.Linear(8, 8), nn.Linear(8, 50))
    model[2].weight = tie(model[0].weight)
    assert schemes_in(quantize(model, "w8a16")) == {"1": "w8a16"}
    assert model[2].weight.data_ptr() == model[0].weight.data_ptr()


def test_layers_that_share_a_weight_are_quantised_together_or_not_at_all(device):
    model = nn.Sequential(nn.Linear(8, 8), nn.Linear(8, 8))
    model[1].weight = model[0].weight
    assert not schemes_in(quantize(model, "fp8", filter=lambda name, _: name == "0"))
    quantize(model, "fp8").to(device, torch.float16)
    assert model[0].quantized_weight is model[1].quantized_weight
    assert model[0].weight_scale is model[1].weight_scale


def test_filter_may_refuse_a_layer_by_any_of_its_names():
    layer = nn.Linear(8, 8)
    model = nn.Sequential(layer, layer)
    assert not schemes_in(quantize(model, "fp8", filter=lambda name, _: name == "0"))
    assert schemes_in(quantize(model, "fp8")) == {"0": "fp8"}


# Casts and moves


@each_scheme
@pytest.mark.parametrize(
    ("cast", "dtype"),
    [
        (nn.Module.half, torch.float16),
        (lambda model: model.bfloat16().float(), torch.float32),
        (lambda model: model.to(torch.bfloat16), torch.bfloat16),
        (lambda model: model.type(torch.float16), torch.float16),
        (nn.Module.double, torch.float64),
    ],
    ids=["half", "float", "to", "type", "double"],
)
def test_casts_and_moves_leave_codes_and_scales_alone(scheme, cast, dtype, device):
    model, input = mlp(), torch.randn(3, WIDTH)
    expected = quantize_with_reference(model, scheme)(input)
    before = [copy.deepcopy(each) for each in (model[0].quantized_weight, model[0].weight_scale)]
    layer = cast(model).to(device, dtype)[0]
    for new, old in zip((layer.quantized_weight, layer.weight_scale), before, strict=True):
        assert (new.dtype, new.device.type, new.requires_grad) == (old.dtype, device, False)
        assert torch.equal(bits(new), bits(old))
    assert layer.bias.dtype == layer.weight.dtype == dtype
    result = model(input.to(device, dtype))
    assert result.dtype == dtype
    assert_all_close([result.float().cpu()], [expected], TOLERANCES[scheme])


def test_a_float64_model_runs_on_the_meta_device():
    model = quantize(mlp("meta").double(), "w4a16")
    result = model(torch.empty(3, WIDTH, dtype=torch.float64, device="meta"))
    assert (result.shape, result.dtype) == ((3, 24), torch.float64)


def test_there_are_no_buffers_for_data_parallel_training_to_broadcast():
    assert not list(quantize(mlp(), "w8a16").buffers())


# The rest of PyTorch


@each_scheme
def test_lora_trains(scheme, device):
    with torch.inference_mode():
        model = quantize(nn.Sequential(nn.Linear(WIDTH, 40, bias=False, device=device)), scheme)
    # The adapter's gradient has to pass through a quantised layer.
    model.insert(0, LoRA(quantize(nn.Linear(16, WIDTH, device=device), scheme)))
    model[0].base.bias.requires_grad_(False)
    input = torch.randn(64, 16, device=device)
    target = model(input).detach() + input[:, :2] @ torch.randn(2, 40, device=device)
    optimizer, losses = torch.optim.Adam(model.parameters(), lr=0.03), []
    for _ in range(60):
        optimizer.zero_grad()
        losses.append(F.mse_loss(model(input), target))
        losses[-1].backward()
        optimizer.step()
    assert losses[-1] < 0.05 * losses[0]


def all_schemes(device):
    model = nn.Sequential()
    for scheme in SCHEMES:
        model.extend([quantize(nn.Linear(WIDTH, WIDTH, device=device), scheme), nn.SiLU()])
    return cutlass_ext.convert(model)


@pytest.mark.compile
@pytest.mark.parametrize("backend", ["inductor", "cutlass_ext"])
@torch.no_grad()
def test_one_compilation_serves_every_batch(backend, device, fresh_compiler):
    model = all_schemes(device)
    compiled = torch.compile(model, backend=backend, fullgraph=True, dynamic=True)
    with torch._dynamo.config.patch(error_on_recompile=True):
        for rows in (3, 70):
            input = torch.randn(rows, WIDTH, device=device)
            assert torch.equal(compiled(input), model(input))


def test_a_traced_backward_gives_the_same_gradients(device, fresh_compiler):
    model, input = all_schemes(device), torch.randn(3, WIDTH, device=device, requires_grad=True)
    compiled = torch.compile(model, backend="aot_eager", fullgraph=True)
    assert_all_close(
        result_and_gradients(compiled, [input], model.parameters()),
        result_and_gradients(model, [input], model.parameters()),
        1e-2,
    )


@pytest.mark.parametrize("strict", [False, True])
def test_export_saves_and_loads(strict, device):
    model, file = all_schemes(device), io.BytesIO()
    example, input = torch.randn(3, WIDTH, device=device), torch.randn(9, WIDTH, device=device)
    shapes = [{0: torch.export.Dim("rows")}]
    program = torch.export.export(model, (example,), dynamic_shapes=shapes, strict=strict)
    torch.export.save(program, file)
    file.seek(0)
    assert torch.equal(torch.export.load(file).module()(input), model(input))


@pytest.mark.cuda
@torch.no_grad()
def test_a_cuda_graph_replays_on_new_inputs():
    model, graph = all_schemes("cuda").bfloat16(), torch.cuda.CUDAGraph()
    input = torch.zeros(3, WIDTH, device="cuda", dtype=torch.bfloat16)
    with torch.cuda.graph(graph):
        result = model(input)
    input.normal_()
    graph.replay()
    assert torch.equal(result, model(input))


@each_scheme
def test_vmap_over_inputs_is_one_call(scheme, device):
    layer, inputs = quantize(mlp(device), scheme)[0], torch.randn(3, WIDTH, 5, device=device)
    mapped = torch.vmap(layer, in_dims=2)
    assert_all_close([mapped(inputs)], [layer(inputs.movedim(2, 0))])
    assert operators_of(mapped, inputs).names.count(PRODUCT) == 1


@each_scheme
def test_vmap_over_an_ensemble(scheme, device):
    models = [quantize(mlp(device), scheme) for _ in range(3)]
    parameters, input = torch.func.stack_module_state(models)[0], torch.randn(WIDTH, device=device)
    actual = torch.vmap(lambda each: torch.func.functional_call(models[0], each, input))(parameters)
    assert_all_close([actual], [torch.stack([model(input) for model in models])])


@each_scheme
@pytest.mark.parametrize("compiled", [False, True])
def test_functional_call_takes_a_whole_state_dict(scheme, compiled, device, fresh_compiler):
    model, other = quantize(mlp(device), scheme), quantize(mlp(device), scheme)
    input = torch.randn(3, WIDTH, device=device)
    before = model(input)

    def call(state):
        return torch.func.functional_call(model, state, input)

    call = torch.compile(call, backend="aot_eager", fullgraph=True) if compiled else call
    with torch.no_grad():  # For backward, GELU would run apart and round differently.
        assert torch.equal(call(other.state_dict()), other(input))
    assert torch.equal(model(input), before)
    assert (model[0].scheme, model[0].in_features, model[0].format_version) == (scheme, WIDTH, 1)
    assert not list(model.buffers())


def test_vmap_does_not_take_scalars_for_a_row():
    with pytest.raises(RuntimeError, match="input"):
        torch.vmap(quantize(nn.Linear(8, 8), "w8a16"))(torch.ones(8))


@each_scheme
def test_flops_are_those_of_the_floating_model(scheme):
    model = quantize(mlp(), scheme)
    with FlopCounterMode(display=False) as counter:
        model(torch.randn(3, WIDTH))
    assert counter.get_total_flops() == 2 * 3 * (WIDTH * 40 + 40 * 24)
