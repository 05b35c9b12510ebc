"""Chooses a model's layers and quantises them, by changing their classes as ``convert`` does."""

import itertools
import warnings
from collections import defaultdict
from collections.abc import Callable, Hashable
from typing import Any, get_args

import torch
from torch import Tensor
from torch.nn import Module, Parameter
from torch.nn.utils import parametrize

from cutlass_ext._convert import (
    Model,
    fuse_activations,
    is_linear_layer,
    is_transposed_layer,
    quantized_class_of,
)
from cutlass_ext._functions import Scheme
from cutlass_ext._quantize_layer import (
    QuantizedLinear,
    accept_tags_in_functional_call,
    describe,
    guard_loading,
)
from cutlass_ext._quantize_weights import is_finite, round_weight

Filter = Callable[[str, Module], bool]
# Layers that hold one weight, each with a name.
Sharers = dict[Any, str]


def quantize(model: Model, scheme: Scheme, *, filter: Filter | None = None) -> Model:
    """Quantises the weights of ``model``'s linear layers, in place, and returns it.

    A weight that is tied to a module which is not quantised, such as an embedding, stays as it is.

    Args:
        model: A model or a single layer, on any device.
        scheme: ``w8a16`` and ``w4a16`` round the weights to int8 and to 4 bits. ``w8a8`` and
            ``fp8`` round the weights and each call's input to int8 and to float8_e4m3fn.
        filter: Takes each linear layer's name and the layer, and returns whether to quantise it.

    Raises:
        ValueError: The scheme is unknown, or a chosen layer has a weight that is not finite or is
            already quantised with another scheme. The model is then unchanged.
    """
    if not isinstance(model, Module):
        raise TypeError(f"cutlass_ext: model is a {type(model).__name__}, expected a Module")
    if scheme not in get_args(Scheme):
        choices = ", ".join(get_args(Scheme))
        raise ValueError(f"cutlass_ext: scheme is {scheme!r}, expected one of {choices}")
    groups = _group_by_weight(model, _chosen_layers(model, scheme, filter))
    for group in groups:
        layer, name = next(iter(group.items()))
        if not is_finite(layer.weight):
            raise ValueError(f"cutlass_ext: the weight of {describe(name)} is not finite")
    # One weight at a time, so that each frees more memory than the next one takes.
    for group in groups:
        _quantize_layers(group, scheme)
    _adapt_parents(model)
    return model


def _chosen_layers(model: Module, scheme: Scheme, filter: Filter | None) -> dict[Any, str]:
    # Attention never calls this layer, and would dequantise it on every call.
    left_out = {
        each.out_proj for each in model.modules() if isinstance(each, torch.nn.MultiheadAttention)
    }
    names: dict[Any, str] = {}
    for name, module in model.named_modules(remove_duplicate=False):
        if isinstance(module, torch.nn.Linear | QuantizedLinear) or is_linear_layer(module):
            names.setdefault(module, name)
            if filter is not None and not filter(name, module):
                left_out.add(module)
    chosen, unfit = {}, []
    for layer, name in names.items():
        if layer in left_out:
            continue
        if isinstance(layer, QuantizedLinear):
            if layer.scheme != scheme:
                raise ValueError(
                    f"cutlass_ext: {describe(name)} is already quantised as {layer.scheme}, and "
                    f"cannot become {scheme}. Leave it out with filter"
                )
        elif is_linear_layer(layer) and _has_plain_parameters(layer):
            chosen[layer] = name
        else:
            unfit.append(name)
    if unfit:
        warnings.warn(
            f"cutlass_ext: {describe(unfit[0])} is not quantised, since it has a forward of its "
            f"own or an unusual weight or bias. Layers like it: {len(unfit)}",
            stacklevel=3,
        )
    return chosen


def _has_plain_parameters(layer: Any) -> bool:
    """Pruning and parametrisations compute the weight, and a sharded one is of another type."""
    if parametrize.is_parametrized(layer) or not _is_plain(layer.weight):
        return False
    if "weight" not in layer._parameters or not layer.weight.is_floating_point():
        return False
    fits = layer.weight.dim() == 2
    return fits and (layer.bias is None or layer.bias.shape == _matrix(layer).shape[:1])


def _is_plain(tensor: Tensor) -> bool:
    return type(tensor) in (Parameter, Tensor) and tensor.layout is torch.strided


def _matrix(layer: Any) -> Tensor:
    weight: Tensor = layer.weight
    return weight.T if is_transposed_layer(layer) else weight


def _identity(tensor: Tensor) -> Hashable:
    """Loading with ``assign=True`` leaves tied weights as separate objects over one memory."""
    if not _is_plain(tensor) or tensor.numel() == 0:
        return id(tensor)
    return tensor.untyped_storage()._cdata, tensor.storage_offset(), tensor.numel()


def _group_by_weight(model: Module, layers: dict[Any, str]) -> list[Sharers]:
    """Leaves out the weights that anything but ``layers`` holds too."""
    held_elsewhere = {
        _identity(tensor)
        for module in model.modules()
        for name, tensor in itertools.chain(module._parameters.items(), module._buffers.items())
        if tensor is not None and not (module in layers and name == "weight")
    }
    groups: dict[Hashable, Sharers] = defaultdict(dict)
    for layer, name in layers.items():
        identity, matrix = _identity(layer.weight), _matrix(layer)
        if identity not in held_elsewhere:
            groups[identity, matrix.shape, matrix.stride()][layer] = name
    return list(groups.values())


def _quantize_layers(layers: Sharers, scheme: Scheme) -> None:
    matrix = _matrix(next(iter(layers)))
    codes, scale = round_weight(matrix, scheme)
    codes, scale = Parameter(codes, requires_grad=False), Parameter(scale, requires_grad=False)
    for layer in layers:
        layer.is_transposed = is_transposed_layer(layer)
        del layer.weight
        layer.__class__ = quantized_class_of(layer)
        layer.scheme, layer.weight_dtype = scheme, matrix.dtype
        layer.out_features, layer.in_features = matrix.shape
        layer.quantized_weight, layer.weight_scale = codes, scale
        accept_tags_in_functional_call(layer)
        guard_loading(layer)


def _adapt_parents(model: Module) -> None:
    for module in model.modules():
        if not any(isinstance(each, QuantizedLinear) for each in module.modules()):
            continue
        guard_loading(module)
        fuse_activations(module)
        # These switch off PyTorch's fused encoder, which multiplies by floating weights.
        if isinstance(module, torch.nn.TransformerEncoderLayer):
            module.activation_relu_or_gelu = 0
        if isinstance(module, torch.nn.TransformerEncoder):
            module.use_nested_tensor = False
