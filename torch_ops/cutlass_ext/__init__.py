"""Matrix products with fused epilogues, as PyTorch operators.

Importing this package registers the operators under ``torch.ops.cutlass_ext``, and the
``torch.compile`` backend ``"cutlass_ext"``.
"""

from cutlass_ext import nn
from cutlass_ext._convert import convert
from cutlass_ext._functions import (
    Activation,
    Scheme,
    explain,
    gemm,
    gemm_binary,
    gemm_int4,
    linear,
    quantized_linear,
)
from cutlass_ext._library import load_operators
from cutlass_ext._quantize import quantize
from cutlass_ext._registration import register_with_pytorch

__all__ = [
    "Activation",
    "Scheme",
    "convert",
    "explain",
    "gemm",
    "gemm_binary",
    "gemm_int4",
    "linear",
    "nn",
    "quantize",
    "quantized_linear",
]

load_operators()
register_with_pytorch()
