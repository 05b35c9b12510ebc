"""Quantised checkpoints load where they fit, and change nothing where they do not.

The files in `checkpoints/` stand for those that users have: never regenerate them. Each holds a
`state_dict` of `network`, an input, and the result in float64 by the documented layout.
"""

import copy
import io
from collections import Counter
from pathlib import Path
from typing import get_args

import pytest
import torch
from torch import nn

import cutlass_ext
from cutlass_ext import _quantize_layer, quantize
from tracing import assert_all_close

CHECKPOINTS = Path(__file__).with_name("checkpoints")
WIDTH = 131  # Odd, and in two groups.

each_scheme = pytest.mark.parametrize("scheme", get_args(cutlass_ext.Scheme))


def network(scheme, device="cpu", width=WIDTH):
    with torch.device(device):
        # The norm would be loaded before any quantised layer is reached.
        model = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 12), nn.ReLU())
        model.append(nn.Linear(12, 5, bias=False))
    nn.init.uniform_(model[0].weight, 0.5, 1.5)
    return quantize(model, scheme) if scheme else model


def through_torch(state):
    file = io.BytesIO()
    torch.save(state, file)
    file.seek(0)
    return torch.load(file, weights_only=True)


def through_safetensors(state):
    safetensors = pytest.importorskip("safetensors.torch")
    return safetensors.load(safetensors.save(state))


def assert_same_state(actual, expected):
    assert actual.keys() == expected.keys()
    for key, tensor in actual.items():
        assert tensor.dtype == expected[key].dtype, key
        assert torch.equal(tensor.cpu().double(), expected[key].cpu().double()), key


def assert_refused(model, state, message):
    before = copy.deepcopy(model.state_dict())
    for options in ({}, {"strict": False}, {"assign": True}):
        with pytest.raises(RuntimeError, match=message):
            model.load_state_dict(state, **options)
        assert_same_state(model.state_dict(), before)


@each_scheme
def test_checkpoints_of_version_1_open(scheme, device):
    saved = torch.load(CHECKPOINTS / f"{scheme}-v1.pt", weights_only=True)
    model = network(scheme, device)
    model.load_state_dict(saved["state_dict"])
    assert_same_state(model.state_dict(), saved["state_dict"])
    result = model(saved["input"].to(device)).cpu().double()
    # The saved result leaves out the rounding of activations.
    assert_all_close([result], [saved["result"]], 8e-2 if scheme == "fp8" else 2e-2)


@each_scheme
@pytest.mark.parametrize("store", [through_torch, through_safetensors])
def test_a_round_trip_between_devices(scheme, store, device):
    source, there, back = network(scheme), network(scheme, device), network(scheme)
    there.load_state_dict(store(source.state_dict()))
    back.load_state_dict(store(there.state_dict()))
    assert all(type(each) is torch.Tensor for each in there.state_dict().values())
    assert_same_state(back.state_dict(), source.state_dict())


@each_scheme
@pytest.mark.parametrize("assign", [False, True])
def test_a_model_on_the_meta_device_is_quantised_and_then_loaded(scheme, assign, device):
    source, model = network(scheme, device), network(scheme, "meta")
    assert model(torch.empty(3, WIDTH, device="meta")).shape == (3, 5)
    if not assign:
        model.to_empty(device=device)
    model.load_state_dict(source.state_dict(), assign=assign)
    input = torch.randn(3, WIDTH, device=device)
    assert torch.equal(model(input), source(input))
    assert not model[1].weight_scale.requires_grad


@each_scheme
@pytest.mark.parametrize("assign", [False, True])
def test_the_weights_dtype_follows_the_checkpoint_only_if_it_is_assigned(scheme, assign, device):
    source, model = network(scheme, device).bfloat16(), network(scheme, device)
    model.load_state_dict(through_torch(source.state_dict()), assign=assign)
    expected = source if assign else source.float()
    for index in (1, 3):  # With a bias and without.
        assert model[index].weight.dtype == (torch.bfloat16 if assign else torch.float32)
        assert torch.equal(model[index].weight, expected[index].weight)


@pytest.mark.parametrize("built_as", [torch.float32, torch.float16])
def test_float32_norms_do_not_decide_the_dtype_of_assigned_weights(built_as):
    def model(dtype):
        block = nn.Sequential(nn.LayerNorm(8), nn.Linear(8, 8, bias=False, dtype=dtype))
        return quantize(nn.Sequential(nn.Embedding(50, 8, dtype=dtype), block), "w8a16")

    target = model(built_as)
    target.load_state_dict(model(torch.float16).state_dict(), assign=True)
    assert target[1][1].weight.dtype == torch.float16


def test_each_assigned_weight_takes_the_dtype_of_its_own_bias():
    source, model = network("w8a16"), network("w8a16")
    source[1].half()
    model.load_state_dict(source.state_dict(), assign=True)
    assert (model[1].weight.dtype, model[3].weight.dtype) == (torch.float16, torch.float32)


def test_assigning_other_parameters_leaves_the_weights_dtype():
    model = network("w8a16")
    model.load_state_dict({"0.weight": torch.ones(WIDTH).half()}, strict=False, assign=True)
    assert model[1].weight.dtype == model[3].weight.dtype == torch.float32


def test_layers_that_share_a_weight_are_saved_once_by_safetensors(tmp_path):
    safetensors = pytest.importorskip("safetensors.torch")

    def tied():
        model = nn.Sequential(nn.Linear(8, 8), nn.Linear(8, 8))
        model[1].weight = model[0].weight
        return quantize(model, "w4a16")

    source, model = tied(), tied()
    safetensors.save_model(source, tmp_path / "tied.safetensors")
    safetensors.load_model(model, tmp_path / "tied.safetensors")
    assert_same_state(model.state_dict(), source.state_dict())


@pytest.mark.parametrize(
    ("saved", "scheme"), [("w8a8", "w8a16"), ("fp8", "w8a8"), ("w8a16", "w4a16")]
)
def test_another_scheme_is_refused(saved, scheme):
    message = f"layer '1' the checkpoint has scheme '{saved}', expected '{scheme}'"
    assert_refused(network(scheme), network(saved).state_dict(), message)


@pytest.mark.parametrize(
    ("key", "change", "message"),
    [
        ("format_version", lambda version: version + 1, "format_version 2, expected 1"),
        ("format_version", None, "quantized_weight without format_version"),
        ("scheme", None, "quantized_weight without scheme"),
        ("weight_scale", torch.Tensor.half, r"weight_scale as torch.float16 \[5\], expected"),
        ("quantized_weight", torch.Tensor.float, "as torch.float32 .*, expected torch.int8"),
        ("quantized_weight", lambda codes: codes[1:], r"\[4, 12\], expected torch.int8 \[5, 12\]"),
    ],
)
def test_a_fault_in_the_last_layer_leaves_the_whole_model_unchanged(key, change, message):
    state = network("w8a16").state_dict()
    tensor = state.pop(f"3.{key}")
    if change is not None:
        state[f"3.{key}"] = change(tensor)
    assert_refused(network("w8a16"), state, f"layer '3'.*{message}")


def test_another_width_within_the_padding_is_refused():
    state = network("w4a16", width=140)[1].state_dict()
    assert_refused(network("w4a16")[1], state, "the layer .* in_features 140, expected 131")


@pytest.mark.parametrize("quantize_first", [False, True], ids=["part", "wrapped"])
def test_a_submodule_is_guarded_as_a_whole(quantize_first):
    def nested(scheme):
        if quantize_first:
            return nn.ModuleDict({"inner": network(scheme)})
        return quantize(nn.ModuleDict({"inner": network(None)}), scheme)["inner"]

    assert_refused(nested("w8a16"), nested("w8a8").state_dict(), "scheme 'w8a8'")


def deep_network(scheme, depth):
    model = network(None)
    for _ in range(depth):
        model = nn.Sequential(model)
    return quantize(model, scheme)


@pytest.mark.parametrize("depth", [0, 5])
def test_a_layer_is_checked_twice_at_any_depth(depth, monkeypatch):
    model, checked, check = deep_network("w8a16", depth), [], _quantize_layer._mismatch
    monkeypatch.setattr(
        _quantize_layer,
        "_mismatch",
        lambda layer, *rest: checked.append(layer) or check(layer, *rest),
    )
    model.load_state_dict(model.state_dict())
    assert list(Counter(checked).values()) == [2, 2]


def test_an_earlier_load_does_not_excuse_a_part_from_its_check():
    model = deep_network("w8a16", 2)
    model.load_state_dict(model.state_dict())
    wrapped, state = nn.Sequential(model[0]), deep_network("w8a8", 2).state_dict()
    assert_refused(wrapped, state, "scheme 'w8a8'")


def test_each_quantised_part_of_a_model_is_checked_before_it_loads():
    model = nn.Sequential(network("w8a16"), network("w8a16"))
    before = copy.deepcopy(model[1].state_dict())
    with pytest.raises(RuntimeError, match=r"layer '1\.1'"):
        model.load_state_dict(nn.Sequential(network("w8a16"), network("w8a8")).state_dict())
    assert_same_state(model[1].state_dict(), before)


def test_keys_that_a_hook_renames_are_checked():
    def rename(module, state, *_):
        state.update({key.replace("old.", ""): state.pop(key) for key in list(state)})

    model = deep_network("w8a16", 1)
    model[0].register_load_state_dict_pre_hook(rename)
    with pytest.raises(RuntimeError, match="scheme 'w8a8'"):
        model.load_state_dict(network("w8a8").state_dict(prefix="0.old."))


def test_a_floating_checkpoint_is_refused():
    assert_refused(network("w8a16"), network(None).state_dict(), "not quantised, expected w8a16")


def test_a_layer_that_was_filtered_out_refuses_codes():
    model = quantize(network(None), "w8a16", filter=lambda name, _: name == "1")
    assert_refused(model, network("w8a16").state_dict(), "layer '3'.*the layer is not quantised")


def test_a_floating_model_never_takes_codes_for_weights():
    model = network(None)
    before = model[1].weight.clone()
    with pytest.raises(RuntimeError, match=r"Unexpected key.*1\.quantized_weight"):
        model.load_state_dict(network("w8a16").state_dict())
    assert torch.equal(model[1].weight, before)


def test_a_partial_checkpoint_loads_and_reports_the_rest():
    model = network("fp8")
    keys = model.load_state_dict({"1.bias": torch.ones(12), "1.other": torch.ones(1)}, strict=False)
    assert set(keys.missing_keys) == model.state_dict().keys() - {"1.bias"}
    assert keys.unexpected_keys == ["1.other"]
    assert torch.equal(model[1].bias, torch.ones(12))
