"""Linear layers whose bias and activation run inside the matrix product."""

from typing import get_args

import torch
from torch import Tensor

from cutlass_ext._functions import Activation, linear
from cutlass_ext._quantize_layer import QuantizedLinear

__all__ = ["Linear", "LinearReLU", "QuantizedLinear"]


class Linear(torch.nn.Linear):
    """``torch.nn.Linear`` followed by an activation, with its initialisation and ``state_dict``."""

    # For converted layers, which never ran this class's constructor.
    activation: Activation = "none"

    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        device: torch.device | str | int | None = None,
        dtype: torch.dtype | None = None,
        *,
        activation: Activation = "none",
    ) -> None:
        if activation not in get_args(Activation):
            choices = ", ".join(get_args(Activation))
            raise ValueError(f"activation is {activation!r}, expected one of {choices}")
        super().__init__(in_features, out_features, bias, device, dtype)
        self.activation = activation

    def forward(self, input: Tensor) -> Tensor:
        return linear(input, self.weight, self.bias, activation=self.activation)

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}, activation={self.activation}"


class LinearReLU(Linear):
    """A :class:`Linear` whose activation is ReLU."""

    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        device: torch.device | str | int | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__(in_features, out_features, bias, device, dtype, activation="relu")
