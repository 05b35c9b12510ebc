"""`convert` moves a model's products to our operators and changes nothing else."""

import copy
import pickle

import pytest
import torch
from torch import nn
from torch.nn.utils import parametrizations, parametrize, prune

import cutlass_ext
from tracing import ATEN_PRODUCTS, OperatorLog, assert_all_close, training_step


class Doubled(nn.Linear):
    def forward(self, input):
        return 2 * super().forward(input)


class Tagged(nn.Linear):
    tag = "kept"


class CappedReLU(nn.ReLU):
    def forward(self, input):
        return input.clamp(0, 0.1)


class Residual(nn.Sequential):
    def forward(self, input):
        return input + super().forward(input)


class ReachesInside(nn.Module):
    """Uses a layer in its Sequential, outside it, and by its weight alone."""

    def __init__(self):
        super().__init__()
        self.block = mlp()

    def forward(self, input):
        return self.block(input) + self.block[0](input) + input @ self.block[0].weight


class ChangesInPlace(nn.Module):
    def __init__(self):
        super().__init__()
        self.plain, self.smooth = nn.Linear(8, 8), nn.Sequential(nn.Linear(8, 8), nn.GELU())

    def forward(self, input):
        return self.smooth(self.plain(input).add_(input).relu_()).mul_(3)


def mlp(activation=None):
    return nn.Sequential(nn.Linear(8, 8), activation or nn.ReLU(), nn.Linear(8, 8, bias=False))


def with_first_layer(change):
    model = mlp()
    change(model[0])
    return model


def shared_layer():
    layer = nn.Linear(8, 8)
    return nn.Sequential(layer, nn.ReLU(), layer, layer, nn.SiLU())


def tied_weights():
    model = mlp()
    model[2].weight = model[0].weight
    return model


# Each model, with the activations of our products in its forward pass.
MODELS = {
    "bare layer": (lambda: nn.Linear(8, 8), "none"),
    "relu": (mlp, "relu none"),
    "relu in place": (lambda: mlp(nn.ReLU(inplace=True)), "relu none"),
    "gelu": (lambda: mlp(nn.GELU()), "gelu none"),
    "gelu_tanh": (lambda: mlp(nn.GELU("tanh")), "gelu_tanh none"),
    "silu": (lambda: mlp(nn.SiLU()), "silu none"),
    "another activation": (lambda: mlp(nn.Tanh()), "none none"),
    "activation subclass": (lambda: mlp(CappedReLU()), "none none"),
    "own forward": (lambda: nn.Sequential(Doubled(8, 8), nn.ReLU(), nn.Linear(8, 8)), "none"),
    "inherited forward": (lambda: nn.Sequential(Tagged(8, 8), nn.ReLU()), "none"),
    "sequential subclass": (lambda: Residual(*mlp()), "none none"),
    "already fused": (lambda: nn.Sequential(cutlass_ext.nn.LinearReLU(8, 8), nn.SiLU()), "relu"),
    "patched forward": (
        lambda: with_first_layer(
            lambda layer: setattr(layer, "forward", lambda x: x @ layer.weight - layer.bias)
        ),
        "none",
    ),
    "attribute named activation": (
        lambda: with_first_layer(lambda layer: setattr(layer, "activation", "silu")),
        "none",
    ),
    "broadcast bias": (
        lambda: with_first_layer(lambda layer: setattr(layer, "bias", nn.Parameter(torch.ones(1)))),
        "none",
    ),
    "shared layer": (shared_layer, "relu none silu"),
    "tied weights": (tied_weights, "relu none"),
    "parametrised": (lambda: with_first_layer(parametrizations.weight_norm), "none none"),
    "pruned": (
        lambda: with_first_layer(lambda layer: prune.l1_unstructured(layer, "weight", 0.5)),
        "none none",
    ),
    "reaches inside": (ReachesInside, "relu none none"),
    "changes in place": (ChangesInPlace, "none gelu"),
    "attention": (lambda: nn.TransformerEncoderLayer(8, 2, 16, dropout=0), "none none"),
}


def activations_in(model, input):
    with OperatorLog() as log:
        model(input)
    return " ".join(log.activations)


@pytest.fixture
def input(device):
    return torch.randn(3, 5, 8, device=device, requires_grad=True)


@pytest.mark.parametrize("name", MODELS)
def test_results_gradients_and_parameters_are_kept(input, name):
    build, activations = MODELS[name]
    model = build().to(input.device)
    expected, parameters = training_step(model, input), list(model.parameters())
    keys, classes = list(model.state_dict()), [type(module) for module in model.modules()]

    assert cutlass_ext.convert(cutlass_ext.convert(model)) is model
    assert activations_in(model, input) == activations
    assert_all_close(training_step(model, input), expected)
    assert list(map(id, model.parameters())) == list(map(id, parameters))
    assert list(model.state_dict()) == keys
    assert [type(module).__name__ for module in model.modules()] == [c.__name__ for c in classes]


def test_backward_has_no_aten_product(input):
    model = cutlass_ext.convert(mlp().to(input.device))
    with OperatorLog() as log:
        training_step(model, input)
    assert len(log.activations) == 6
    assert not ATEN_PRODUCTS.intersection(log.names)


def test_a_subclass_keeps_its_identity():
    layer = cutlass_ext.convert(Tagged(8, 8))
    assert isinstance(layer, Tagged)
    assert isinstance(layer, cutlass_ext.nn.Linear)
    assert layer.tag == "kept"


@pytest.mark.parametrize("position", [0, 1])
@pytest.mark.parametrize(
    ("kind", "hook"),
    [
        ("forward_hook", lambda module, inputs, result: result - 0.5),
        ("forward_pre_hook", lambda module, inputs: inputs[0] - 0.5),
        ("full_backward_hook", lambda module, grads, upstream: (grads[0] + 1,)),
        ("full_backward_pre_hook", lambda module, upstream: (upstream[0] + 1,)),
    ],
)
def test_hooks_from_before_and_after_see_the_unfused_values(input, position, kind, hook):
    plain = mlp().to(input.device)
    before, after = copy.deepcopy(plain), cutlass_ext.convert(copy.deepcopy(plain))
    handles = [getattr(each[position], f"register_{kind}")(hook) for each in (plain, before, after)]
    expected = training_step(plain, input)
    for model, handle in zip((cutlass_ext.convert(before), after), handles[1:], strict=True):
        assert_all_close(training_step(model, input), expected)
        handle.remove()
        assert activations_in(model, input) == "relu none"


def test_a_global_hook_sees_every_module(input):
    model, seen = cutlass_ext.convert(mlp().to(input.device)), []
    with nn.modules.module.register_module_forward_hook(lambda module, *_: seen.append(module)):
        model(input)
    assert seen == [*model, model]


def test_a_sequential_may_be_sliced_and_edited(input):
    plain = mlp().to(input.device)
    model = cutlass_ext.convert(copy.deepcopy(plain))
    assert_all_close([model[:1](input), model[:2](input)], [plain[:1](input), plain[:2](input)])
    model[1] = plain[1] = nn.SiLU()
    assert_all_close([model(input)], [plain(input)])


def test_a_parametrisation_may_be_removed(input):
    model = with_first_layer(parametrizations.weight_norm).to(input.device)
    expected = model(input)
    parametrize.remove_parametrizations(cutlass_ext.convert(model)[0], "weight")
    assert activations_in(model, input) == "none none"
    assert activations_in(cutlass_ext.convert(model), input) == "relu none"
    assert_all_close([model(input)], [expected])


def test_changing_a_relu_result_is_caught_as_in_pytorch(input):
    model = nn.Sequential(nn.Linear(8, 8), nn.ReLU()).to(input.device)
    for each in (copy.deepcopy(model), cutlass_ext.convert(model)):
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            each(input).sub_(1).sum().backward()


@pytest.mark.parametrize("name", ["shared layer", "tied weights", "inherited forward"])
@pytest.mark.parametrize(
    "duplicate",
    [copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))],
    ids=["deepcopy", "pickle"],
)
def test_copies_are_converted_and_independent(input, name, duplicate):
    build, activations = MODELS[name]
    model = cutlass_ext.convert(build().to(input.device))
    expected, other = training_step(model, input), duplicate(model)
    nn.init.zeros_(model[0].weight)
    assert activations_in(other, input) == activations
    assert_all_close(training_step(other, input), expected)


def test_checkpoints_load_in_both_directions(input):
    plain, converted = mlp().to(input.device), cutlass_ext.convert(mlp().to(input.device))
    for source, destination in [(plain, converted), (converted, plain)]:
        nn.init.normal_(source[0].weight)
        destination.load_state_dict(source.state_dict())
        assert_all_close([destination(input)], [source(input)])


def test_inputs_without_a_kernel_keep_working(input):
    plain = mlp().to(input.device)
    model = cutlass_ext.convert(copy.deepcopy(plain))
    nested = torch.nested.as_nested_tensor([input[0], input[1, :2]], layout=torch.jagged)
    assert_all_close(model(nested).unbind(), plain(nested).unbind())
    assert torch.equal(model.double()(input.double()), plain.double()(input.double()))


class Halved(torch.Tensor):
    """Like a quantised weight, it means something else to `F.linear` than its data says."""

    @classmethod
    def __torch_function__(cls, function, types, arguments=(), keywords=None):
        if function is not nn.functional.linear:
            return super().__torch_function__(function, types, arguments, keywords)
        input, weight, bias = arguments
        return function(input, weight.as_subclass(torch.Tensor) / 2, bias)


@pytest.mark.parametrize(
    "compress",
    [torch.Tensor.to_sparse_csr, lambda weight: weight.as_subclass(Halved)],
    ids=["sparse", "subclass"],
)
@torch.no_grad()
def test_a_weight_may_be_compressed_after_conversion(compress):
    plain, input = mlp(), torch.randn(5, 8)
    model = cutlass_ext.convert(copy.deepcopy(plain))
    for each in (plain, model):
        each[0].weight = nn.Parameter(compress(each[0].weight.detach()), requires_grad=False)
    assert_all_close([model(input)], [plain(input)])


def test_a_converted_model_compiles_as_one_graph(input):
    model = cutlass_ext.convert(mlp().to(input.device))
    compiled = torch.compile(model, backend="aot_eager", fullgraph=True)
    assert_all_close(training_step(compiled, input), training_step(model, input))
