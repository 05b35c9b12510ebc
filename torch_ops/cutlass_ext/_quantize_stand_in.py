"""The ``weight`` of a quantised layer, for parents that read it themselves.

Most read only its dtype, as T5 does on every call, so the values are made when they are used.
"""

import re
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.utils._pytree import tree_any_only, tree_map_only

if TYPE_CHECKING:
    from cutlass_ext._quantize_layer import QuantizedLinear

# Answered without the values. Properties are listed by their own name, not as `__get__`.
_METADATA = frozenset(
    {
        *("dtype", "device", "layout", "shape", "ndim", "size", "dim", "numel", "__len__"),
        *("is_cpu", "is_cuda", "is_meta", "is_nested", "is_sparse", "is_floating_point"),
        *("requires_grad", "grad", "element_size"),
    }
)
# As `zero_` and `zero_.default`.
_IN_PLACE = re.compile(r"__setitem__|\w*[^_]_(\.|$)")
READ_ONLY = (
    "cutlass_ext: a quantised layer's weight is read-only, and so are its views. "
    "Change it before quantize, or change a clone"
)


class ReadOnlyWeight(Tensor):
    """Dequantised values, or a view of them. A write would never reach the layer's codes."""

    plain: Tensor

    def __new__(cls, plain: Tensor) -> "ReadOnlyWeight":
        # A view as another dtype that was made in inference mode would not count its writes.
        with torch.inference_mode(False):
            plain = plain.clone() if plain.is_inference() else plain
            self = plain.as_subclass(cls)
        self.plain = plain
        return self

    def unwrap(self) -> Tensor:
        return self.plain

    @classmethod
    def __torch_function__(
        cls,
        func: Callable[..., Any],
        types: Any,
        args: Sequence[Any] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        kwargs = kwargs or {}
        name = func.__name__
        is_assignment = name == "__set__"
        if name in ("__get__", "__set__"):
            name = func.__self__.__name__  # type: ignore[attr-defined]
        if name == "requires_grad_" or (is_assignment and name == "requires_grad"):
            return _keep_frozen(*args, **kwargs)
        if is_assignment:
            raise RuntimeError(READ_ONLY)
        if name in _METADATA:
            with torch._C.DisableTorchFunctionSubclass():
                return func(*args, **kwargs)
        # A write through these must be refused too.
        if name in ("data", "detach", "detach_"):
            return args[0]
        if func is F.linear:
            return _linear(*args, **kwargs)
        return _call_with_values(func, args, kwargs)


class WeightStandIn(ReadOnlyWeight):
    """Has the shape and dtype of the weight that was quantised, and no storage."""

    layer: "QuantizedLinear"

    def __new__(cls, layer: "QuantizedLinear") -> "WeightStandIn":
        shape = (layer.out_features, layer.in_features)
        self = Tensor._make_wrapper_subclass(
            cls,
            shape[::-1] if layer.is_transposed else shape,
            dtype=layer.weight_dtype,
            device=layer.quantized_weight.device,
        )
        self.layer = layer
        return self

    def unwrap(self) -> Tensor:
        return self.layer.dequantize()

    @classmethod
    def __torch_dispatch__(  # type: ignore[override]
        cls,
        func: Callable[..., Any],
        types: Any,
        args: Sequence[Any] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        return _call_with_values(func, args, kwargs or {})


def _keep_frozen(weight: Tensor, requires_grad: bool = True) -> Tensor:
    """Adapters such as LoRA's freeze the weight that they wrap."""
    if requires_grad:
        raise RuntimeError(
            "cutlass_ext: a quantised layer's weight cannot require a gradient. Train a clone"
        )
    return weight


def _linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Any:
    if isinstance(weight, WeightStandIn) and not weight.layer.is_transposed:
        layer = weight.layer
        if bias is None or bias.shape == (layer.out_features,):
            return layer.product(input, bias, "none")
    return _call_with_values(F.linear, (input, weight, bias), {})


def _call_with_values(func: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    # Not every write is counted, as by `apply_`, by `_foreach_zero_` on a GPU or under vmap.
    if _IN_PLACE.match(func.__name__) and tree_any_only(ReadOnlyWeight, lambda _: True, args[:1]):
        raise RuntimeError(READ_ONLY)
    # The compiler cannot trace the checks below, when it is given a view as an input.
    if torch.compiler.is_dynamo_compiling():
        args, kwargs = tree_map_only(ReadOnlyWeight, lambda each: each.unwrap(), (args, kwargs))
        return func(*args, **kwargs)
    versions: list[tuple[Tensor, int]] = []

    # Tensors that are made in inference mode do not count their writes.
    @torch.inference_mode(False)
    def values_of(weight: ReadOnlyWeight) -> Tensor:
        values = weight.unwrap()
        versions.append((values, values._version))
        return values

    def protect(tensor: Tensor) -> Tensor:
        is_view = any(_share_memory(tensor, values) for values, _ in versions)
        return ReadOnlyWeight(tensor) if is_view else tensor

    args, kwargs = tree_map_only(ReadOnlyWeight, values_of, (args, kwargs))
    result = func(*args, **kwargs)
    if any(values._version != version for values, version in versions):
        raise RuntimeError(READ_ONLY)
    if func in (Tensor.numpy, Tensor.__array__):
        result.flags.writeable = result.flags.owndata
    # Lists are left out, since that of `tolist` is long.
    return tree_map_only(Tensor, protect, result) if isinstance(result, Tensor | tuple) else result


def _share_memory(first: Tensor, second: Tensor) -> bool:
    first, second = torch.func.debug_unwrap(first), torch.func.debug_unwrap(second)
    if not torch._C._has_storage(first):
        return False
    return first.untyped_storage() is second.untyped_storage()
