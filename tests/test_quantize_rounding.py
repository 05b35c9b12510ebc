"""How `quantize` rounds a weight to codes and scales."""

import pytest
import torch

from cutlass_ext import _quantize_weights, quantize
from quantized_models import WIDTH, bits, each_scheme, layer_of


@each_scheme
@pytest.mark.parametrize("columns", [1, 127, 128, 300])
def test_each_weight_is_within_half_a_step(scheme, columns, device):
    weight = torch.randn(9, columns, device=device) * torch.logspace(-20, 20, 9).to(device)[:, None]
    weight[1], weight[2] = weight[1].abs() + weight[1].abs().max(), -weight[2].abs()
    error = (quantize(layer_of(weight.clone()), scheme).dequantize() - weight).abs()
    largest = weight.abs().amax(1, keepdim=True)
    if scheme == "w4a16":
        groups = weight.split(128, dim=1)
        spans = [each.amax(1).clamp(min=0) - each.amin(1).clamp(max=0) for each in groups]
        steps = torch.stack(spans, 1).repeat_interleave(128, 1)[:, :columns] / 15
        # The step and the value are rounded to bfloat16.
        bound = 0.56 * steps + weight.abs() / 256
    elif scheme == "fp8":
        bound = 1.001 * (weight.abs() / 16).maximum(largest / 448 / 1024)
    else:
        bound = 0.501 * largest / 127
    assert (error <= bound).all()


@each_scheme
def test_rows_of_zeros_stay_zero(scheme, device):
    weight = torch.randn(4, WIDTH, device=device)
    weight[1], weight[2] = 0, 1e-44
    layer = quantize(layer_of(weight), scheme)
    result = layer(torch.randn(3, WIDTH, device=device))
    assert result.isfinite().all()
    assert not result[:, 1].any()


def rows_up_to(largest, dtype, device):
    """Both signs, with every zero point and each of the dtype's last values."""
    ends = largest * (1 - torch.arange(8).double() * torch.finfo(dtype).eps / 2)
    rows = torch.stack([torch.linspace(low, 1, 16) for low in torch.linspace(-1, 0, 61)]).double()
    rows = (ends[:, None, None] * rows).flatten(0, 1)
    return torch.cat([rows, -rows]).to(device, dtype)


@each_scheme
@pytest.mark.parametrize(
    ("dtype", "cast"),
    [
        (torch.float16, torch.float16),
        (torch.bfloat16, torch.bfloat16),
        (torch.float32, torch.float32),
        (torch.float32, torch.float16),
        (torch.float32, torch.bfloat16),
    ],
)
def test_the_largest_weights_stay_finite_and_near(scheme, dtype, cast, device):
    largest = torch.finfo(cast).max
    weight = rows_up_to(largest, dtype, device)
    layer = quantize(layer_of(weight.clone()), scheme).to(cast)
    expected = weight.double()
    if scheme == "w4a16":
        expected = expected.clamp(-(2.0**124), 2.0**124)
        half_step = layer.weight_scale[0, :, :1].double() / 2
        assert (half_step <= expected.abs().amax(1, keepdim=True) / 13.9).all()
    else:
        half_step = largest / (28 if scheme == "fp8" else 254)
    bound = 1.12 * half_step + expected.abs() / 256
    assert ((layer.dequantize().double() - expected).abs() <= bound).all()
    # Small, so that the result is in range however it is rounded.
    input = (torch.eye(16, device=device, dtype=cast) / 4).requires_grad_()
    result = layer(input)
    assert ((4 * result.double().T - expected).abs() <= bound + expected.abs() / 256).all()
    result.backward(torch.eye(16, len(weight), device=device, dtype=cast) / 4)
    assert input.grad.isfinite().all()


@each_scheme
@pytest.mark.parametrize("shape", [(0, 8), (8, 0)])
def test_an_empty_layer(scheme, shape):
    layer = quantize(layer_of(torch.empty(shape)), scheme)
    assert torch.equal(layer(torch.ones(3, shape[1])), torch.zeros(3, shape[0]))


@each_scheme
def test_codes_depend_on_neither_device_nor_chunks_nor_strides(scheme, device, monkeypatch):
    weight = torch.randn(37, 300).bfloat16()
    expected = quantize(layer_of(weight), scheme)
    monkeypatch.setattr(_quantize_weights, "_CHUNK_ELEMENTS", 1500)
    actual = quantize(layer_of(weight.T.contiguous().T.to(device)), scheme)
    for ours, theirs in zip(actual.parameters(), expected.parameters(), strict=True):
        assert ours.is_contiguous()
        assert torch.equal(bits(ours), bits(theirs))
