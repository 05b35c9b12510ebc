"""Typed, documented forms of the operators."""

import json
from typing import Any, Literal

import torch
from torch import Tensor

Activation = Literal["none", "relu", "gelu", "gelu_tanh", "silu"]
Scheme = Literal["w8a16", "w4a16", "w8a8", "fp8"]

_operators = torch.ops.cutlass_ext


def gemm(
    a: Tensor,
    b: Tensor,
    c: Tensor | None = None,
    bias: Tensor | None = None,
    scale_a: Tensor | None = None,
    scale_b: Tensor | None = None,
    *,
    alpha: complex = 1,
    beta: complex = 1,
    activation: Activation = "none",
    out_dtype: torch.dtype | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """Computes ``activation(alpha * scale_a * scale_b * (a @ b) + beta * c + bias)``.

    The whole expression is evaluated in the accumulator's precision and rounded once.

    Args:
        a: Shaped as for ``torch.matmul``, with any strides.
        b: Likewise, in ``a``'s dtype. The two fp8 types mix, and a 16-bit ``a`` takes int8 too.
        c: Broadcasts to the result and has its dtype. It is not read when ``beta`` is 0.
        bias: ``[N]``, in the operands' floating dtype, the result's dtype or float32. For int8
            operands without scales it is int32.
        scale_a: float32, one element or one per row, ``[..., M, 1]``.
        scale_b: float32, one element or one per column, ``[..., 1, N]`` or ``[N]``.
        alpha: The product is not read when it is 0. An integer for int8 operands without scales.
        beta: An integer for int8 operands without scales.
        activation: int8 operands without scales take ``none`` or ``relu``, complex ones ``none``.
        out_dtype: By default ``a``'s dtype; for fp8 bfloat16; for int8 int32, or float32 when
            there is a scale. An int8 result saturates.
        out: Takes the result, in its own dtype. It may be ``c`` but must not overlap another
            input. A call with ``out`` is not differentiable.

    Returns:
        ``out``, or a new contiguous tensor.
    """
    # Each keyword costs the operator call a look-up, so the defaults are left out. A tensor
    # that equals 1 is passed on to be refused, or its gradient would be silently missing.
    options: dict[str, Any] = {}
    if isinstance(alpha, Tensor) or alpha != 1:
        options["alpha"] = alpha
    if isinstance(beta, Tensor) or beta != 1:
        options["beta"] = beta
    if activation != "none":
        options["activation"] = activation
    if out is None:
        if out_dtype is not None:
            options["out_dtype"] = out_dtype
        result: Tensor = _operators.gemm.default(a, b, c, bias, scale_a, scale_b, **options)
        return result
    if out_dtype not in (None, out.dtype):
        raise RuntimeError(f"cutlass_ext: out_dtype is {out_dtype}, expected out's, {out.dtype}")
    _operators.gemm_into.default(out, a, b, c, bias, scale_a, scale_b, **options)
    return out


def linear(
    input: Tensor, weight: Tensor, bias: Tensor | None = None, *, activation: Activation = "none"
) -> Tensor:
    """Computes ``activation(torch.nn.functional.linear(input, weight, bias))`` in one kernel.

    Args:
        input: ``[..., K]``.
        weight: ``[N, K]``.
        bias: ``[N]``.
        activation: Applied before the result is rounded.
    """
    result: Tensor = _operators.linear.default(input, weight, bias, activation=activation)
    return result


def quantized_linear(
    input: Tensor,
    weight: Tensor,
    scale: Tensor,
    bias: Tensor | None = None,
    *,
    scheme: Scheme,
    activation: Activation = "none",
) -> Tensor:
    """Computes :func:`linear` with a quantised weight. Gradients reach ``input`` and ``bias``.

    Args:
        input: ``[..., K]`` in float16, bfloat16 or float32, which is also the result's dtype.
        weight: int8 ``[N, K]``, or float8_e4m3fn for ``fp8``. For ``w4a16`` uint8 ``[N, 64 * G]``
            with ``G = ceil(K / 128)``: two unsigned codes a byte, the first in its low nibble.
        scale: float32 ``[N]``, which multiplies each row. For ``w4a16`` bfloat16 ``[G, N, 2]``: a
            step and a zero point for each group of 128, giving ``(code - zero) * step``.
        bias: ``[N]``, in ``input``'s dtype or float32.
        scheme: ``w8a16`` and ``w4a16`` round a float32 input to bfloat16. ``w8a8`` and ``fp8``
            quantise each row of the input to its largest magnitude.
        activation: Applied before the result is rounded.
    """
    result: Tensor = _operators.quantized_linear.default(
        input, weight, scale, bias, scheme=scheme, activation=activation
    )
    return result


def gemm_int4(a: Tensor, b: Tensor) -> Tensor:
    """Computes ``a @ b.T`` exactly, for matrices of signed 4-bit integers.

    Args:
        a: uint8 ``[M, K / 2]``, with any strides. A byte holds two two's-complement values, the
            first in its low nibble.
        b: Likewise, ``[N, K / 2]``.

    Returns:
        int32 ``[M, N]``.
    """
    result: Tensor = _operators.gemm_int4.default(a, b)
    return result


def gemm_binary(a: Tensor, b: Tensor, *, op: Literal["xor", "and"] = "xor") -> Tensor:
    """Counts the set bits in ``a[i] op b[j]``, for every pair of rows.

    Args:
        a: uint8 ``[M, K / 8]``, with any strides.
        b: Likewise, ``[N, K / 8]``.
        op: ``xor`` gives Hamming distances, and ``and`` the sizes of intersections.

    Returns:
        int32 ``[M, N]``.
    """
    result: Tensor = _operators.gemm_binary.default(a, b, op=op)
    return result


def explain(a: Tensor, b: Tensor, *args: Tensor | None, **options: Any) -> dict[str, Any]:
    """Tells how :func:`gemm` would run with the same arguments, without running it.

    Returns:
        The kernel, its tile and split, and any repacking with its reason. ``"kernel"`` is
        ``"aten"`` for CPU tensors and ``None`` when the result is empty.
    """
    plan: dict[str, Any] = json.loads(_operators._explain(a, b, *args, **options))
    return plan
