"""How Inductor calls `gemm` and `gemm_into`, around three of its faults in PyTorch 2.11."""

from collections.abc import Callable
from typing import Any

import torch
from torch._inductor import ir, lowering
from torch._inductor.utils import convert_shape_to_inductor
from torch._inductor.virtualized import V

_GEMM = torch.ops.cutlass_ext.gemm.default
_GEMM_INTO = torch.ops.cutlass_ext.gemm_into.default
_C = 2  # Its position among the inputs.


def _caller_of(operator: torch._ops.OpOverload) -> Callable[..., Any]:
    handler = lowering.fallback_handler(operator)

    def call(*tensors: Any, **options: Any) -> Any:
        # AOTInductor passes each integer Scalar at run time, but expects only those that were
        # spelled out. Elsewhere a keyword would only cost host time.
        defaults = {"alpha": 1, "beta": 1} if V.graph.aot_mode else {}
        return handler(*tensors, **{**defaults, **options})

    return call


_call_gemm, _call_gemm_into = _caller_of(_GEMM), _caller_of(_GEMM_INTO)


def _lower_gemm(*tensors: Any, **options: Any) -> Any:
    if not V.graph.aot_mode or options.pop("out_dtype", None) is None:
        return _call_gemm(*tensors, **options)
    # AOTInductor writes a dtype argument in one numbering and reads it in another.
    result = V.graph.current_node.meta["val"]
    shape = convert_shape_to_inductor(result.shape)
    out = lowering.empty(*shape, dtype=result.dtype, device=result.device)
    _call_gemm_into(out, *tensors, **options)
    return out


def _view_in_memory(tensor: Any) -> tuple[str, object]:
    """The name of the buffer, and which of its elements the tensor has."""
    stored = ir.ExternKernel.realize_input(tensor)
    layout = stored.get_layout()
    return stored.get_name(), (list(layout.size), list(layout.stride), layout.offset)


def _lower_gemm_into(out: Any, *tensors: Any, **options: Any) -> Any:
    # Inductor drops the clones that kept `out` apart from an input, so they are made again.
    out_buffer, out_view = _view_in_memory(out)
    inputs = list(tensors)
    for position, tensor in enumerate(tensors):
        if tensor is None:
            continue
        buffer, view = _view_in_memory(tensor)
        if buffer == out_buffer and not (position == _C and view == out_view):
            inputs[position] = lowering.clone(tensor)
            inputs[position].realize()
    return _call_gemm_into(out, *inputs, **options)


for _operator, _lower in [(_GEMM, _lower_gemm), (_GEMM_INTO, _lower_gemm_into)]:
    lowering.add_needs_realized_inputs(_operator)
    lowering.register_lowering(_operator, type_promotion_kind=None)(_lower)
