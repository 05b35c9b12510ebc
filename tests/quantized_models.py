"""Small models for the tests of `quantize`."""

import copy
from typing import get_args

import pytest
import torch
from torch import nn

import cutlass_ext
from cutlass_ext import quantize
from cutlass_ext.nn import QuantizedLinear
from tracing import OperatorLog

SCHEMES = get_args(cutlass_ext.Scheme)
# Against the same rounded weights in float32, so this covers the rounding of activations.
TOLERANCES = {"w8a16": 2e-2, "w4a16": 2e-2, "w8a8": 3e-2, "fp8": 1e-1}
PRODUCT = "cutlass_ext::quantized_linear"
WIDTH = 136  # More than one group of w4a16.

each_scheme = pytest.mark.parametrize("scheme", SCHEMES)


def mlp(device="cpu"):
    return nn.Sequential(nn.Linear(WIDTH, 40), nn.GELU(), nn.Linear(40, 24, bias=False)).to(device)


def layer_of(weight):
    layer = nn.Linear(1, 1, bias=False)
    layer.weight = nn.Parameter(weight)
    return layer


def schemes_in(model):
    modules = model.named_modules()
    return {name: each.scheme for name, each in modules if isinstance(each, QuantizedLinear)}


def quantize_with_reference(model, scheme, **options):
    """Quantises `model`, and returns a floating copy with the same rounded weights."""
    reference = copy.deepcopy(model)
    for name in schemes_in(quantize(model, scheme, **options)):
        reference.get_submodule(name).weight.data = model.get_submodule(name).dequantize()
    return reference


def operators_of(function, *inputs, **options):
    with OperatorLog() as log:
        function(*inputs, **options)
    return log


def bits(tensor):
    return tensor.detach().cpu().view(torch.uint8).clone()
