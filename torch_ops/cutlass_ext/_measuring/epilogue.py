"""What follows a product: by name, and in plain PyTorch."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from torch import Tensor

from cutlass_ext._functions import Activation
from cutlass_ext._support import ACTIVATION_FUNCTIONS

# With their arguments of `gemm`, in the order in which PyTorch's fused products take them.
TERMS = {"scale": ("scale_a", "scale_b"), "bias": ("bias",), "c": ("c",)}


@dataclass(frozen=True)
class Epilogue:
    terms: tuple[str, ...] = ()  # In the order of TERMS.
    activation: Activation = "none"

    def __str__(self) -> str:
        activation = () if self.activation == "none" else (self.activation,)
        return "+".join(self.terms + activation) or "none"


PLAIN = Epilogue()


def apply_epilogue(values: Tensor, arguments: Mapping[str, Any]) -> Tensor:
    """Applies those of `gemm`'s arguments that are given, one operation at a time."""
    if "scale_a" in arguments:
        values = values * arguments["scale_a"] * arguments["scale_b"]
    for name in ("bias", "c"):
        if name in arguments:
            values = values + arguments[name]
    return ACTIVATION_FUNCTIONS[arguments.get("activation", "none")](values)
