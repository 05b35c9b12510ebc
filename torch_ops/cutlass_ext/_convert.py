"""Puts an existing model's linear layers on the operators.

Only the modules' classes change, each to a subclass of itself. So whatever refers to a module or
lives in it stays valid: parameters, hooks, other parents, ``isinstance`` checks.
"""

import functools
import itertools
from collections.abc import Callable
from typing import Any, SupportsIndex, TypeVar

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn import Module
from torch.nn.modules import module as torch_module
from torch.nn.utils import parametrize

from cutlass_ext._functions import Activation, gemm, linear
from cutlass_ext._support import ACTIVATION_FUNCTIONS, has_kernel
from cutlass_ext.nn import Linear, QuantizedLinear

Model = TypeVar("Model", bound=Module)

_GELU_FORMS: dict[str, Activation] = {"none": "gelu", "tanh": "gelu_tanh"}
# By name, since importing DTensor is slow. The last two stand for weights while tracing.
_ORDINARY_TYPES = frozenset({"Parameter", "Tensor", "DTensor", "FakeTensor", "FunctionalTensor"})


def convert(model: Model) -> Model:
    """Makes ``model``'s linear layers run on our kernels, in place, and returns it.

    A layer that is followed by an activation in a ``Sequential`` is fused with it, on every call
    in which no hook could tell. A module with a ``forward`` of its own is left alone, and so are
    inputs that have no kernel, such as float64 or nested ones.
    """
    # A Sequential comes last, since it is converted only if it holds a converted layer.
    for module in sorted(model.modules(), key=lambda each: isinstance(each, torch.nn.Sequential)):
        if _is_convertible(module):
            module.__class__ = _converted_class_of(module)
    return model


def fuse_activations(module: Module) -> None:
    """Converts ``module`` alone, if it is a ``Sequential`` with something to fuse."""
    if _replacement_forward(type(module)) is _sequential_forward and _is_convertible(module):
        module.__class__ = _converted_class_of(module)


def is_linear_layer(module: Module) -> bool:
    """Whether calling ``module`` runs a floating linear layer of ours, or would once converted."""
    return _forward_once_converted(module) in (Linear.forward, _linear_forward, _conv1d_forward)


def is_transposed_layer(module: Module) -> bool:
    return _forward_once_converted(module) is _conv1d_forward


def quantized_class_of(layer: Module) -> type[Module]:
    cls = type(layer)
    return _quantized_class(vars(cls).get("_original_class", cls))


def _apply_layer(layer: Module, input: Tensor, activation: Activation) -> Tensor:
    if isinstance(layer, QuantizedLinear):
        return layer.product(input, layer.bias, activation)
    assert isinstance(layer, Linear)
    weight, bias = layer.weight, layer.bias
    # Weights may be replaced after conversion, and F.linear also broadcasts its bias.
    fits = _is_ordinary(weight) and (bias is None or bias.shape == weight.shape[:-1])
    if fits and has_kernel(input):
        return linear(input, weight, bias, activation=activation)
    return ACTIVATION_FUNCTIONS[activation](F.linear(input, weight, bias))


def _linear_forward(self: Linear, input: Tensor) -> Tensor:
    return _apply_layer(self, input, self.activation)


def _conv1d_forward(self: Any, x: Tensor) -> Tensor:
    weight = self.weight
    if _is_ordinary(weight) and has_kernel(x):
        return gemm(x, weight, bias=self.bias)
    return F.linear(x, weight.t(), self.bias)


def _gelu_tanh_forward(self: Module, input: Tensor) -> Tensor:
    return F.gelu(input, approximate="tanh")


def _sequential_forward(self: torch.nn.Sequential, input: Any) -> Any:
    # Decided on each call: hooks come and go, and a layer may also be called from elsewhere.
    modules = list(self)
    index = 0
    while index < len(modules):
        pair = modules[index : index + 2]
        activation = _fusable_activation(*pair) if len(pair) == 2 else None
        if activation is None or _is_observed(pair[0]) or _is_observed(pair[1]):
            input = pair[0](input)
            index += 1
        else:
            input = _apply_layer(pair[0], input, activation)
            index += 2
    return input


def _fusable_activation(layer: Module, follower: Module) -> Activation | None:
    if type(layer) not in _PLAIN_LAYERS or layer.activation != "none":
        return None
    if type(follower) is torch.nn.ReLU:
        return "relu"
    if type(follower) is torch.nn.SiLU:
        return "silu"
    if type(follower) is torch.nn.GELU:
        return _GELU_FORMS.get(follower.approximate)
    return None


def _is_observed(module: Module) -> bool:
    return "forward" in module.__dict__ or bool(
        module._forward_hooks
        or module._forward_pre_hooks
        or module._backward_hooks
        or module._backward_pre_hooks
        or torch_module._global_forward_hooks
        or torch_module._global_forward_pre_hooks
        or torch_module._global_backward_hooks
        or torch_module._global_backward_pre_hooks
    )


# By the name of the class that defines `forward`, so that no other library is imported.
_FORWARDS: dict[str, Callable[..., Any]] = {
    "torch.nn.modules.linear.Linear": _linear_forward,
    "torch.nn.modules.container.Sequential": _sequential_forward,
    # GPT-2's linear layer, whose weight is [K, N].
    "transformers.pytorch_utils.Conv1D": _conv1d_forward,
    # These spell the formula out, which takes eight kernels forward and more backward.
    "transformers.activations.NewGELUActivation": _gelu_tanh_forward,
    "transformers.activations.FastGELUActivation": _gelu_tanh_forward,
}


def _replacement_forward(cls: type[Module]) -> Callable[..., Any] | None:
    owner = next(base for base in cls.__mro__ if "forward" in vars(base))
    return _FORWARDS.get(f"{owner.__module__}.{owner.__qualname__}")


def _is_convertible(module: Module) -> bool:
    if _replacement_forward(type(module)) is None or "forward" in vars(module):
        return False
    if isinstance(module, torch.nn.Sequential):
        return any(itertools.starmap(_fusable_activation, itertools.pairwise(module)))
    # Our layer would mistake an attribute of this name for its own.
    return not hasattr(module, "activation") and all(map(_is_ordinary, module.parameters()))


def _forward_once_converted(module: Module) -> object:
    if _is_convertible(module):
        return _replacement_forward(type(module))
    return vars(module).get("forward", type(module).forward)


def _is_ordinary(weight: Tensor) -> bool:
    """Sparse and quantised weights bring their own product, which only ``F.linear`` finds."""
    return type(weight).__name__ in _ORDINARY_TYPES and weight.layout is torch.strided


def _converted_class_of(module: Module) -> type[Module]:
    cls: type = type(module)
    if not parametrize.is_parametrized(module):
        return _converted_class(cls)
    # This class holds the parametrised properties, and removing the last restores its first base.
    return type(cls.__name__, (_converted_class(cls.__bases__[0]),), dict(vars(cls)))


@functools.cache
def _converted_class(cls: type[Module]) -> type[Module]:
    bases: tuple[type, ...] = (cls,)
    if issubclass(cls, torch.nn.Linear):
        bases = (Linear,) if cls is torch.nn.Linear else (cls, Linear)
    members = {"forward": _replacement_forward(cls), **_origin(_new_converted, cls)}
    return type(cls.__name__, bases, members)


@functools.cache
def _quantized_class(cls: type[Module]) -> type[Module]:
    return type(f"Quantized{cls.__name__}", (QuantizedLinear, cls), _origin(_new_quantized, cls))


def _origin(new: Callable[[type], Module], cls: type[Module]) -> dict[str, Any]:
    """The members that tell how a class was made here, since pickle cannot find it by name."""

    def reduce(self: Module, protocol: SupportsIndex) -> tuple[Any, ...]:
        return new, (cls,), self.__getstate__()

    return {"_original_class": cls, "__reduce_ex__": reduce}


# Saved models call these two by name.
def _new_converted(cls: type) -> Module:
    return object.__new__(_converted_class(cls))


def _new_quantized(cls: type) -> Module:
    return object.__new__(_quantized_class(cls))


_PLAIN_LAYERS = (
    Linear,
    _converted_class(torch.nn.Linear),
    _quantized_class(Linear),
    _quantized_class(torch.nn.Linear),
)
