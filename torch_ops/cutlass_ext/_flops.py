"""Formulas for ``FlopCounterMode``. As for ATen's products, the epilogue is not counted."""

import math
from typing import Any

import torch
from torch.utils.flop_counter import register_flop_formula

_operators = torch.ops.cutlass_ext


def _product_flops(a_shape: torch.Size, *_: Any, out_shape: torch.Size, **__: Any) -> int:
    return 2 * math.prod(out_shape) * a_shape[-1]


def _pair_flops(a_shape: torch.Size, *_: Any, out_shape: list[torch.Size], **__: Any) -> int:
    return _product_flops(a_shape, out_shape=out_shape[0])


def _gemm_into_flops(result_shape: torch.Size, a_shape: torch.Size, *_: Any, **__: Any) -> int:
    return _product_flops(a_shape, out_shape=result_shape)


register_flop_formula([_operators.gemm, _operators.linear, _operators.quantized_linear])(
    _product_flops
)
register_flop_formula([_operators._gemm_with_preactivation, _operators._linear_with_preactivation])(
    _pair_flops
)
register_flop_formula(_operators.gemm_into)(_gemm_into_flops)
