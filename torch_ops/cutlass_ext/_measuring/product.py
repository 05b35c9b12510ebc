"""A product that is timed: its inputs, our call, PyTorch's calls, and its reference."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from cutlass_ext._functions import explain
from cutlass_ext._measuring.epilogue import PLAIN, TERMS, Epilogue, apply_epilogue
from cutlass_ext._measuring.inputs import DTYPES, InputPool, Operand
from cutlass_ext._measuring.peers import Peer, int8_detours, native_peers
from cutlass_ext._measuring.problem import Problem
from cutlass_ext.timing import Function, Method

Inputs = Sequence[Tensor]

# Relative to the largest element: a few roundings of the result, or of TF32 operands.
_TOLERANCES = {
    torch.float16: 4e-3,
    torch.bfloat16: 2e-2,
    torch.float32: 3e-5,
    torch.float64: 1e-12,
    torch.complex64: 3e-5,
    torch.complex128: 1e-12,
    torch.int32: 0.0,
}
_TF32_TOLERANCE = 5e-3
_SAMPLED_ROWS = 16


def sampled_rows(count: int) -> slice:
    """Spread over the matrix and ending at its last row. An odd step varies the row in a tile."""
    step = count // _SAMPLED_ROWS | 1
    return slice((count - 1) % step, None, step)


class Product:
    """a @ b and its epilogue."""

    def __init__(self, problem: Problem, epilogue: Epilogue = PLAIN) -> None:
        self.problem = problem
        self.epilogue = epilogue
        self.dtype = DTYPES[problem.dtype]
        self.batch = (problem.batch,) if problem.batch else ()
        self._tensor_names = ("a", "b", *(name for term in epilogue.terms for name in TERMS[term]))
        self._options = {} if epilogue.activation == "none" else {"activation": epilogue.activation}

    def __str__(self) -> str:
        return f"{self.problem} {self.epilogue}"

    def operands(self) -> list[Operand]:
        m, n, k, layout = self.problem.m, self.problem.n, self.problem.k, self.problem.layout
        operands = {
            "a": Operand((*self.batch, m, k), self.dtype, layout[0] == "c"),
            "b": Operand((*self.batch, k, n), self.dtype, layout[1] == "c"),
            "scale_a": Operand((m, 1), torch.float32),
            "scale_b": Operand((1, n), torch.float32),
            "bias": Operand((n,), self.result().dtype),
            "c": self.result(),
        }
        return [operands[name] for name in self._tensor_names]

    def result(self) -> Operand:
        dtype = self.dtype
        if dtype == torch.int8 and "scale" not in self.epilogue.terms:
            dtype = torch.int32
        elif dtype.itemsize == 1:
            dtype = torch.bfloat16
        return Operand((*self.batch, self.problem.m, self.problem.n), dtype)

    def input_bytes(self) -> int:
        return sum(operand.bytes for operand in self.operands())

    def set_count(self, method: Method) -> int:
        return method.input_sets(self.input_bytes(), self.result().bytes)

    def input_sets(self, pool: InputPool, count: int) -> Sequence[Inputs]:
        return pool.carve(self.operands(), count)

    def peer_input_sets(self, input_sets: Sequence[Inputs]) -> Sequence[Inputs]:
        """What the peers take instead. The last set must give the result of our last."""
        return input_sets

    def gemm_arguments(self, inputs: Inputs) -> dict[str, Any]:
        """The (forward) product in the terms of `gemm_into`."""
        return {**dict(zip(self._tensor_names, inputs, strict=True)), **self._options}

    def through(self, namespace: Any) -> Function:
        """Our call, through the package or through its operators."""
        gemm: Function = namespace.gemm
        if self.epilogue == PLAIN:
            return gemm
        dtype = self.result().dtype
        return lambda *inputs: gemm(**self.gemm_arguments(inputs), out_dtype=dtype)

    def plan(self, inputs: Inputs) -> dict[str, Any]:
        with torch.no_grad():
            return explain(**self.gemm_arguments(inputs), out_dtype=self.result().dtype)

    def candidate_plans(self, inputs: Inputs, out: Tensor) -> list[str]:
        """As JSON, cheapest first."""
        texts: list[str] = torch.ops.cutlass_ext._plans(out, **self.gemm_arguments(inputs))
        return texts

    def run_candidate(self, index: int, inputs: Inputs, out: Tensor) -> Tensor:
        torch.ops.cutlass_ext._gemm_with_plan(out, **self.gemm_arguments(inputs), candidate=index)
        return out

    def peers(self) -> dict[str, Function]:
        return dict(map(self._completed, native_peers(self.problem, self.epilogue)))

    def fallback_peers(self) -> dict[str, Function]:
        """Other ways to the same result, for shapes that every peer refuses."""
        if self.dtype != torch.int8:
            return {}
        return dict(map(self._completed, int8_detours(self.problem)))

    def _completed(self, peer: Peer) -> tuple[str, Function]:
        """Follows the peer with the part of the epilogue that it does not fuse."""
        function, covers, dtype = peer.function, peer.covers, self.result().dtype
        rest = [*self._tensor_names, *self._options][covers:]
        if not rest:
            return peer.name, function

        def call(*inputs: Tensor) -> Tensor:
            arguments = self.gemm_arguments(inputs)
            values = function(*inputs[:covers])
            return apply_epilogue(values, {name: arguments[name] for name in rest}).to(dtype)

        return f"{peer.name} + eager", call

    def checker(self, inputs: Inputs) -> Callable[[Any], bool]:
        """Tells whether a result for `inputs` agrees with float64, on a sample of rows."""
        arguments = self.gemm_arguments([tensor.detach() for tensor in inputs])
        rows = sampled_rows(self.problem.m)
        for name in arguments.keys() & {"a", "scale_a", "c"}:
            arguments[name] = arguments[name][..., rows, :]
        wide = torch.complex128 if self.dtype.is_complex else torch.float64
        expected = apply_epilogue(arguments["a"].to(wide) @ arguments["b"].to(wide), arguments)
        is_close = self._closeness_to(expected, self.problem.k)
        return lambda result: is_close(result.detach()[..., rows, :])

    def _closeness_to(self, expected: Tensor, terms: int) -> Callable[[Tensor], bool]:
        is_tf32 = self.problem.dtype == "tf32"
        tolerance = _TF32_TOLERANCE if is_tf32 else _TOLERANCES[self.result().dtype]
        # The elements of a tiny result may all have cancelled to less than their usual size.
        bound = tolerance * max(expected.abs().max().item(), math.sqrt(terms))
        return lambda actual: (actual - expected).abs().max().item() <= bound
