"""PyTorch's calls for a product, with as much of the epilogue as each can fuse."""

import functools
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from cutlass_ext._measuring.epilogue import Epilogue
from cutlass_ext._measuring.problem import Problem
from cutlass_ext.timing import Function


class Peer(NamedTuple):
    name: str
    function: Function
    # How many of the arguments it covers, of a, b, the epilogue's tensors and the activation.
    covers: int = 2


def native_peers(problem: Problem, epilogue: Epilogue) -> list[Peer]:
    if problem.dtype == "int8":
        return [Peer("_int_mm", torch._int_mm)]
    has_scale, has_bias = "scale" in epilogue.terms, "bias" in epilogue.terms
    if problem.dtype == "fp8":
        if has_scale:
            return [Peer("_scaled_mm", _scaled_mm, 4 + has_bias)]
        return [Peer("_scaled_mm", _unscaled_mm, 2 + has_bias)]
    if has_scale or not epilogue.terms:
        return [Peer("bmm", torch.bmm) if problem.batch else Peer("mm", torch.mm)]
    if problem.batch:
        return [Peer("baddbmm", lambda a, b, addend: torch.baddbmm(addend, a, b), 3)]
    peers = [Peer("addmm", lambda a, b, addend: torch.addmm(addend, a, b), 3)]
    if epilogue.terms == ("bias",) and epilogue.activation in ("relu", "gelu_tanh"):
        fused = functools.partial(torch._addmm_activation, use_gelu=epilogue.activation != "relu")
        peers.append(Peer("_addmm_activation", lambda a, b, bias: fused(bias, a, b), 4))
    return peers


def int8_detours(problem: Problem) -> list[Peer]:
    """Other ways to an int8 product, for the shapes that `torch._int_mm` refuses."""
    # Sums of products of up to 2^14 are exact in float32 as far as 2^24.
    exact = torch.float32 if problem.k <= 1 << 10 else torch.float64
    padded = [] if problem.batch else [Peer("padded _int_mm", _padded_int_mm)]
    return [*padded, Peer("exact float mm", lambda a, b: (a.to(exact) @ b.to(exact)).int())]


def _padded_int_mm(a: Tensor, b: Tensor) -> Tensor:
    def padded(matrix: Tensor, row_multiple: int) -> Tensor:
        rows, columns = -matrix.size(0) % row_multiple, -matrix.size(1) % 16
        return (F.pad(matrix, (0, columns, 0, rows)) if rows or columns else matrix).contiguous()

    return torch._int_mm(padded(a, 32), padded(b.T, 16).T)[: a.size(0), : b.size(1)]


_scaled_mm = functools.partial(torch._scaled_mm, out_dtype=torch.bfloat16)


def _unscaled_mm(a: Tensor, b: Tensor, bias: Tensor | None = None) -> Tensor:
    return _scaled_mm(a, b, _one(a.device), _one(a.device), bias)


@functools.cache  # Or filling it would be timed with the product.
def _one(device: torch.device) -> Tensor:
    return torch.ones((), device=device)
