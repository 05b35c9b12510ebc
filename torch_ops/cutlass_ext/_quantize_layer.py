"""The quantised layer, and the rules for its checkpoints."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn import Module, Parameter

from cutlass_ext._functions import Activation, Scheme, quantized_linear
from cutlass_ext._quantize_stand_in import READ_ONLY, WeightStandIn
from cutlass_ext._support import ACTIVATION_FUNCTIONS, KERNEL_DTYPES, has_kernel

# Neither is called `weight`, so that a floating layer can never load the codes as its values.
_FROZEN = ("quantized_weight", "weight_scale")
# The list of errors that identifies the latest load, and the prefix that was checked in it.
_checked: ContextVar[tuple[list[str] | None, str]] = ContextVar("checked", default=(None, ""))


class QuantizedLinear(Module):
    """What :func:`cutlass_ext.quantize` makes of a layer, which also keeps its former class."""

    format_version = 1
    activation: Activation = "none"
    # Whether `weight` is [K, N], as in GPT-2. The codes never are.
    is_transposed = False

    scheme: Scheme
    in_features: int
    out_features: int
    # Parameters, since DistributedDataParallel broadcasts buffers on every step.
    quantized_weight: Parameter
    weight_scale: Parameter
    bias: Parameter | None
    weight_dtype: torch.dtype

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        raise TypeError("cutlass_ext: a QuantizedLinear is made by quantize(layer, scheme)")

    def forward(self, input: Tensor) -> Tensor:
        return self.product(input, self.bias, self.activation)

    def product(self, input: Tensor, bias: Tensor | None, activation: Activation) -> Tensor:
        """``forward`` with another bias and activation."""
        if has_kernel(input) or (input.is_meta and input.dtype in KERNEL_DTYPES):
            weight, scale = self.quantized_weight, self.weight_scale
            return quantized_linear(
                input, weight, scale, bias, scheme=self.scheme, activation=activation
            )
        values = self.dequantize()
        result = F.linear(input, values.T if self.is_transposed else values, bias)
        return ACTIVATION_FUNCTIONS[activation](result)

    def dequantize(self) -> Tensor:
        """A new tensor with the rounded values, in the shape and dtype of ``weight``."""
        dtype = self.weight_dtype if self.weight_dtype in KERNEL_DTYPES else torch.float32
        values: Tensor = torch.ops.cutlass_ext._dequantize.default(
            self.quantized_weight, self.weight_scale, self.in_features, dtype
        ).to(self.weight_dtype)
        return values.T if self.is_transposed else values

    @property
    def weight(self) -> Tensor:
        """Read-only, and dequantised on each use of its values."""
        # The compiler itself drops values that are not used.
        return self.dequantize() if torch.compiler.is_compiling() else WeightStandIn(self)

    def __setattr__(self, name: str, value: Any) -> None:
        # A property's setter would never see a Parameter.
        if name == "weight":
            raise RuntimeError(READ_ONLY)
        # Attributes share these names with the empty buffers that stand for the tags.
        if name in ("format_version", "scheme", "in_features"):
            object.__setattr__(self, name, value)
        else:
            super().__setattr__(name, value)

    def extra_repr(self) -> str:
        return (
            f"in_features={self.in_features}, out_features={self.out_features}, "
            f"bias={self.bias is not None}, activation={self.activation}, scheme={self.scheme}"
        )

    def __repr__(self) -> str:
        # GPT-2's layer has one of its own, which would hide the scheme.
        return Module.__repr__(self)

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Any:
        """Behind ``to``, ``half``, ``type`` and the like, which may move but not cast the codes."""
        frozen = [getattr(self, name) for name in _FROZEN]

        def without_cast(tensor: Tensor) -> Tensor:
            if any(tensor is each for each in frozen):
                trial = fn(tensor.new_empty(0))
                if trial.dtype != tensor.dtype:
                    return tensor.to(trial.device)
            return fn(tensor)

        dtype = fn(self.weight_scale.new_empty(0, dtype=self.weight_dtype)).dtype
        super()._apply(without_cast, recurse)  # type: ignore[no-untyped-call]
        self.weight_dtype = dtype
        return self

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        super()._save_to_state_dict(destination, prefix, keep_vars)
        destination.update({prefix + name: tag for name, tag in _tags(self).items()})

    def _load_from_state_dict(
        self,
        state_dict: dict[str, Any],
        prefix: str,
        local_metadata: Any,
        strict: bool,
        missing_keys: list[str],
        unexpected_keys: list[str],
        error_msgs: list[str],
    ) -> None:
        # The tags are checked by the hook of `guard_loading`, which this runs first.
        super()._load_from_state_dict(
            state_dict, prefix, local_metadata, strict, missing_keys, unexpected_keys, error_msgs
        )
        for key in (prefix + name for name in _tags(self)):
            if key in unexpected_keys:
                unexpected_keys.remove(key)
            elif strict and key not in state_dict:
                missing_keys.append(key)


def _tags(layer: QuantizedLinear) -> dict[str, Tensor]:
    """Made for each checkpoint, so that nothing can cast, erase or share them."""
    return {
        "format_version": torch.tensor(layer.format_version, device="cpu"),
        "scheme": torch.tensor(list(layer.scheme.encode()), dtype=torch.uint8, device="cpu"),
        # Padded codes do not tell it.
        "in_features": torch.tensor(layer.in_features, device="cpu"),
    }


def accept_tags_in_functional_call(layer: QuantizedLinear) -> None:
    """It swaps tensors into these empty slots, and leaves the attributes of those names alone."""
    layer._buffers.update(dict.fromkeys(_tags(layer)))


def guard_loading(module: Module) -> None:
    """Makes ``module`` check all the quantised layers in it before it loads anything."""
    hooks = module._load_state_dict_pre_hooks.values()
    if not any(getattr(each, "hook", None) is _check_checkpoint for each in hooks):
        module.register_load_state_dict_pre_hook(_check_checkpoint)


# Saved models call this by name.
def _check_checkpoint(
    root: Module,
    state_dict: Mapping[str, Any],
    prefix: str,
    local_metadata: Mapping[str, Any],
    strict: bool,
    missing_keys: list[str],
    unexpected_keys: list[str],
    error_msgs: list[str],
) -> None:
    load, outer = _checked.get()
    is_covered = load is error_msgs and prefix.startswith(outer) and prefix != outer
    # A layer still checks what reaches it, since hooks on the way may rename keys.
    if not is_covered or isinstance(root, QuantizedLinear):
        _refuse_mismatches(root, state_dict, prefix)
    if not is_covered:
        _checked.set((error_msgs, prefix))
        if local_metadata.get("assign_to_params_buffers"):
            _assign_weight_dtypes(root, state_dict, prefix)


def _assign_weight_dtypes(root: Module, state_dict: Mapping[str, Any], prefix: str) -> None:
    """A checkpoint lacks a weight's dtype, so it changes as that of the parameters like it does."""
    elements: dict[torch.dtype, Counter[torch.dtype]] = defaultdict(Counter)
    for key, parameter in root.named_parameters(prefix[:-1], remove_duplicate=False):
        saved = state_dict.get(key)
        if isinstance(saved, Tensor) and saved.is_floating_point() and not key.endswith(_FROZEN):
            elements[parameter.dtype][saved.dtype] += saved.numel()
    for name, layer in root.named_modules(prefix=prefix[:-1]):
        start = f"{name}." if name else ""
        if not isinstance(layer, QuantizedLinear) or start + "quantized_weight" not in state_dict:
            continue
        old, bias = layer.weight_dtype, state_dict.get(start + "bias")
        if isinstance(bias, Tensor) and layer.bias is not None and layer.bias.dtype == old:
            layer.weight_dtype = bias.dtype
        elif elements[old]:
            layer.weight_dtype = elements[old].most_common(1)[0][0]


def _refuse_mismatches(root: Module, state_dict: Mapping[str, Any], prefix: str) -> None:
    for name, module in root.named_modules(prefix=prefix[:-1], remove_duplicate=False):
        start = f"{name}." if name else ""
        if isinstance(module, QuantizedLinear):
            problem = _mismatch(module, state_dict, start)
        elif all(start + key in state_dict and not hasattr(module, key) for key in _FROZEN):
            problem = "a quantised weight, but the layer is not quantised"
        else:
            continue
        if problem is not None:
            raise RuntimeError(f"cutlass_ext: for {describe(name)} the checkpoint has {problem}")


def _mismatch(layer: QuantizedLinear, state_dict: Mapping[str, Any], prefix: str) -> str | None:
    if prefix + "weight" in state_dict:
        return f"a weight that is not quantised, expected {layer.scheme}. Load it before quantize"
    # A partial checkpoint, such as an adapter's, may leave the whole layer out.
    present = [name for name in _FROZEN if prefix + name in state_dict]
    for name, expected in _tags(layer).items():
        found = state_dict.get(prefix + name)
        if found is None and present:
            return f"{present[0]} without {name}"
        if found is not None and _read_tag(found) != _read_tag(expected):
            return f"{name} {_read_tag(found)!r}, expected {_read_tag(expected)!r}"
    for name in present:
        found, expected = state_dict[prefix + name], getattr(layer, name)
        if _form(found) != _form(expected):
            return f"{name} as {_form(found)}, expected {_form(expected)}"
    return None


def _read_tag(tag: object) -> object:
    if not isinstance(tag, Tensor):
        return tag
    if tag.dtype == torch.uint8 and tag.dim() == 1:
        return bytes(tag.tolist()).decode(errors="replace")
    return tag.tolist()


def _form(value: object) -> str:
    return f"{value.dtype} {list(value.shape)}" if isinstance(value, Tensor) else str(type(value))


def describe(name: str) -> str:
    """A layer for a message, by its name in the model."""
    return f"layer {name!r}" if name else "the layer"
