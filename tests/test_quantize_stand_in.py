"""A quantised layer's `weight` serves the parents that read it, and refuses writes."""

import copy

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.fx.experimental.proxy_tensor import make_fx

from cutlass_ext import quantize
from quantized_models import (
    PRODUCT,
    TOLERANCES,
    WIDTH,
    operators_of,
    quantize_with_reference,
    schemes_in,
)
from tracing import assert_all_close


class Reads(nn.Module):
    """Uses its layer's weight without calling the layer."""

    def __init__(self, use):
        super().__init__()
        self.layer, self.use = nn.Linear(WIDTH, 24), use

    def forward(self, input):
        return self.use(input, self.layer.weight)


@pytest.mark.parametrize(
    ("use", "operators"),
    [
        (lambda x, weight: F.linear(x, weight=weight), {PRODUCT}),
        (lambda x, weight: x.to(weight.device, weight.dtype) * weight.size(0), set()),
        (lambda x, weight: x @ weight.T, {"cutlass_ext::_dequantize"}),
        (lambda x, weight: x @ torch.cat([weight.data, weight]).T, {"cutlass_ext::_dequantize"}),
    ],
    ids=["linear", "metadata", "matmul", "list"],
)
def test_a_parent_reads_the_weight_and_pays_only_for_what_it_uses(use, operators, device):
    model, input = Reads(use).to(device), torch.randn(3, WIDTH, device=device)
    reference = quantize_with_reference(model, "w8a16")
    with torch.inference_mode():
        assert_all_close([model(input)], [reference(input)], TOLERANCES["w8a16"])
    assert {name for name in operators_of(model, input).names if "cutlass" in name} == operators
    torch.compiler.reset()
    compiled = torch.compile(model, backend="aot_eager", fullgraph=True)
    assert_all_close([compiled(input)], [reference(input)], TOLERANCES["w8a16"])


WRITES = {
    "reset": lambda layer: layer.reset_parameters(),
    "add": lambda layer: layer.weight.data.add_(1),
    "item": lambda layer: layer.weight.__setitem__(0, 1),
    "data": lambda layer: setattr(layer.weight, "data", torch.ones(8, 8)),
    "replace": lambda layer: setattr(layer, "weight", nn.Parameter(torch.ones(8, 8))),
    "row": lambda layer: layer.weight[0].zero_(),
    "transpose": lambda layer: layer.weight.T.mul_(2),
    "data-item": lambda layer: layer.weight.data.__setitem__(0, 1),
    "detach": lambda layer: layer.weight.detach().copy_(layer.dequantize()),
    "view-of-view": lambda layer: layer.weight.T[1:].data[0].fill_(1),
    "chunk": lambda layer: layer.weight.chunk(2)[1].zero_(),
    "iterate": lambda layer: next(iter(layer.weight)).zero_(),
    "needless-cast": lambda layer: layer.weight.float().contiguous().zero_(),
    "bits": lambda layer: torch.neg(layer.bias.int(), out=layer.weight.view(torch.int32)[0]),
    "out": lambda layer: torch.neg(layer.dequantize(), out=layer.weight.T),
    "flag": lambda layer: F.relu(layer.weight[0], inplace=True),
    "list": lambda layer: torch._foreach_zero_([layer.weight[0]]),
    "init": lambda layer: nn.init.normal_(layer.weight[:2]),
    "apply": lambda layer: layer.weight.apply_(abs),
    "in-vmap": lambda layer: torch.vmap(lambda x: layer.weight[0].zero_() * x)(layer.bias),
}


@pytest.mark.parametrize("mode", [torch.enable_grad, torch.inference_mode])
@pytest.mark.parametrize("write", WRITES.values(), ids=WRITES)
def test_writing_to_the_weight_or_a_view_is_an_error(write, mode, device):
    layer = quantize(nn.Linear(8, 8, device=device), "w8a16")
    before = layer.dequantize()
    with mode(), pytest.raises(RuntimeError, match="read-only"):
        write(layer)
    assert torch.equal(layer.weight, before)


def test_an_array_over_the_weight_is_read_only():
    pytest.importorskip("numpy")
    layer = quantize(nn.Linear(8, 8), "w8a16")
    array = layer.weight[0].numpy()
    assert array.tolist() == layer.dequantize()[0].tolist()
    with pytest.raises(ValueError, match="read-only"):
        array[0] = 1


@pytest.mark.parametrize(
    "duplicate",
    [lambda view: view.clone(), lambda view: view * 1, lambda view: view[[0, 1]], copy.deepcopy],
    ids=["clone", "product", "gather", "deepcopy"],
)
def test_a_copy_of_a_view_is_an_ordinary_tensor(duplicate, device):
    layer = quantize(nn.Linear(8, 8, device=device), "w8a16")
    result = duplicate(layer.weight.T[:2])
    assert type(result) is torch.Tensor
    assert torch.equal(result.add_(1), layer.dequantize().T[:2] + 1)


def test_views_dequantise_once(device):
    layer, rows = quantize(nn.Linear(8, 8, device=device), "w8a16"), []
    log = operators_of(lambda: rows.extend(row.tolist() for row in layer.weight.T))
    assert log.names.count("cutlass_ext::_dequantize") == 1
    assert rows == layer.dequantize().T.tolist()


@pytest.mark.parametrize(
    "transform",
    [
        lambda function: torch.compile(function, backend="aot_eager", fullgraph=True),
        lambda function: torch.vmap(function, in_dims=(0, None)),
        lambda function: torch.func.jacrev(function),
    ],
    ids=["compile", "vmap", "jacrev"],
)
def test_a_view_is_an_input_like_any_other(transform, device, fresh_compiler):
    layer = quantize(nn.Linear(8, 8, device=device), "w8a16")
    function, input = transform(lambda x, matrix: x @ matrix), torch.randn(3, 8, device=device)
    assert_all_close([function(input, layer.weight.T)], [function(input, layer.dequantize().T)])


def test_a_view_is_traced_by_make_fx(device):
    layer, input = quantize(nn.Linear(8, 8, device=device), "w8a16"), torch.eye(8, device=device)
    graph = make_fx(lambda x: x @ layer.weight.T)(input)
    assert_all_close([graph(2 * input)], [2 * layer.dequantize().T])


@pytest.mark.parametrize(
    "set_flag",
    [
        lambda weight, flag: setattr(weight, "requires_grad", flag),
        lambda weight, flag: weight.requires_grad_(flag),
        lambda weight, flag: weight.requires_grad_(requires_grad=flag),
    ],
    ids=["attribute", "method", "keyword"],
)
def test_the_weight_may_be_frozen_but_not_thawed(set_flag):
    weight = quantize(nn.Linear(8, 8), "w8a16").weight
    assert not operators_of(set_flag, weight, False).names
    with pytest.raises(RuntimeError, match="cannot require a gradient"):
        set_flag(weight, True)


@pytest.mark.parametrize("first", [0, 1])
@torch.no_grad()
def test_pytorchs_encoder_calls_its_quantised_layers(first, device):
    layer = nn.TransformerEncoderLayer(32, 4, 48, batch_first=True, device=device)
    model, input = nn.TransformerEncoder(layer, 2).eval(), torch.randn(2, 5, 32, device=device)
    padding = (torch.arange(5) >= torch.tensor([[5], [3]])).to(device)
    reference = quantize_with_reference(
        model, "w8a16", filter=lambda name, _: int(name.split(".")[1]) >= first
    )
    reference.use_nested_tensor = False
    actual, expected = (each(input, src_key_padding_mask=padding) for each in (model, reference))
    assert_all_close([actual[~padding]], [expected[~padding]], TOLERANCES["w8a16"])
    names = operators_of(model, input, src_key_padding_mask=padding).names
    assert [name for name in names if "cutlass" in name] == [PRODUCT] * 2 * (2 - first)


@pytest.mark.parametrize(
    ("architecture", "settings", "layers"),
    [
        ("GPT2LMHeadModel", {}, 4),
        ("LlamaForCausalLM", {"intermediate_size": 48, "tie_word_embeddings": False}, 8),
        ("T5ForConditionalGeneration", {"d_ff": 48, "d_kv": 8, "num_decoder_layers": 1}, 16),
    ],
)
@torch.no_grad()
def test_models_of_transformers(architecture, settings, layers):
    cls = getattr(pytest.importorskip("transformers"), architecture)
    sizes = {"vocab_size": 50, "hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 4}
    model, tokens = cls(cls.config_class(**sizes, **settings)).eval(), torch.randint(50, (2, 7))
    inputs = {"decoder_input_ids": tokens} if model.config.is_encoder_decoder else {}
    reference = quantize_with_reference(model, "w4a16").bfloat16()
    model.bfloat16()
    assert len(schemes_in(model)) == layers
    assert_all_close([model(tokens, **inputs).logits], [reference(tokens, **inputs).logits], 5e-2)
    names = operators_of(model, tokens, **inputs).names
    assert [name for name in names if "cutlass" in name] == [PRODUCT] * layers
