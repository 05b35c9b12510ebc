"""Where the operators may stand in for PyTorch's own, and what they then stand in for."""

import functools
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from cutlass_ext._functions import Activation

# The same on the CPU, so that a model is rewritten alike wherever it runs.
KERNEL_DTYPES = frozenset({torch.float16, torch.bfloat16, torch.float32})

ACTIVATION_FUNCTIONS: dict[Activation, Callable[[Tensor], Tensor]] = {
    "none": lambda values: values,
    "relu": F.relu,
    "gelu": F.gelu,
    "gelu_tanh": functools.partial(F.gelu, approximate="tanh"),
    "silu": F.silu,
}


def has_kernel(operand: Tensor) -> bool:
    return (
        operand.dtype in KERNEL_DTYPES
        and (operand.is_cuda or operand.is_cpu)
        and operand.layout is torch.strided
        and not operand.is_nested
    )
