"""Matrix products with fused epilogues, as PyTorch operators.

Importing this package registers the operators under ``torch.ops.cutlass_ext``.
"""

from cutlass_ext import nn
from cutlass_ext._functions import Activation, explain, gemm, linear
from cutlass_ext._library import load_operators

__all__ = ["Activation", "explain", "gemm", "linear", "nn"]

load_operators()
