"""Each computation that is timed: its inputs, our call, PyTorch's calls, and its reference."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

import cutlass_ext
from benchmarks.cases import Case
from benchmarks.inputs import DTYPES, InputPool, Operand
from cutlass_ext.timing import Function

Inputs = Sequence[Tensor]

INTERFACES = ("operator", "function", "module", "compiled")

# Relative to the largest element: a few roundings of the result, or of TF32 operands.
_TOLERANCES = {torch.float16: 4e-3, torch.bfloat16: 2e-2, torch.float32: 3e-5, torch.int32: 0.0}
_TF32_TOLERANCE = 5e-3
_SAMPLED_ROWS = 16


def _compile(function: Function) -> Function:
    torch.compiler.reset()  # Or the shapes of earlier cases use up the recompilation limit.
    return torch.compile(function, fullgraph=True, dynamic=False)


def _sampled_rows(count: int) -> slice:
    """Spread over the matrix and ending at its last row. An odd step varies the row in a tile."""
    step = count // _SAMPLED_ROWS | 1
    return slice((count - 1) % step, None, step)


class Product:
    """a @ b, and the base of the other workloads."""

    interfaces: Sequence[str] = ("operator", "function", "compiled")

    def __init__(self, case: Case) -> None:
        self.case = case
        self.dtype = DTYPES[case.dtype]
        self.batch = (case.batch,) if case.batch else ()

    def operands(self) -> list[Operand]:
        case = self.case
        return [
            Operand((*self.batch, case.m, case.k), self.dtype, case.layout[0] == "c"),
            Operand((*self.batch, case.k, case.n), self.dtype, case.layout[1] == "c"),
        ]

    def result(self) -> Operand:
        dtype = torch.int32 if self.dtype == torch.int8 else self.dtype
        return Operand((*self.batch, self.case.m, self.case.n), dtype)

    def input_sets(self, pool: InputPool, count: int) -> Sequence[Inputs]:
        return [
            [torch.nn.Parameter(tensor) for tensor in inputs] if self.case.requires_grad else inputs
            for inputs in pool.carve(self.operands(), count)
        ]

    def gemm_arguments(self, inputs: Inputs) -> dict[str, Any]:
        """The (forward) product in the terms of `gemm_into`."""
        return dict(zip(("a", "b"), inputs, strict=True))

    def ours(self, interface: str) -> Function:
        if interface == "compiled":
            return _compile(self._through(cutlass_ext))
        return self._through(torch.ops.cutlass_ext if interface == "operator" else cutlass_ext)

    def _through(self, namespace: Any) -> Function:
        gemm: Function = namespace.gemm
        return gemm

    def peers(self, compiled: bool) -> dict[str, Function]:
        if self.dtype == torch.int8:
            return {"_int_mm": torch._int_mm}
        return {"bmm": torch.bmm} if self.batch else {"mm": torch.mm}

    def fallback_peers(self) -> dict[str, Function]:
        """Other ways to the same result, for shapes that every peer refuses."""
        if self.dtype != torch.int8:
            return {}
        # Sums of products of up to 2^14 are exact in float32 as far as 2^24.
        exact = torch.float32 if self.case.k <= 1 << 10 else torch.float64
        return {
            "padded _int_mm": _padded_int_mm,
            "exact float mm": lambda a, b: (a.to(exact) @ b.to(exact)).int(),
        }

    def checker(self, inputs: Inputs) -> Callable[[Any], bool]:
        """Tells whether a result for `inputs` agrees with float64, on a sample of rows."""
        arguments = self.gemm_arguments([tensor.detach() for tensor in inputs])
        rows = _sampled_rows(self.case.m)
        expected = arguments["a"][..., rows, :].double() @ arguments["b"].double()
        if "scale_a" in arguments:
            expected = expected * arguments["scale_a"][rows] * arguments["scale_b"]
        if "bias" in arguments:
            expected = expected + arguments["bias"]
        if "activation" in arguments:
            expected = expected.relu()
        is_close = self._closeness_to(expected, self.case.k)
        return lambda result: is_close(result.detach()[..., rows, :])

    def _closeness_to(self, expected: Tensor, terms: int) -> Callable[[Tensor], bool]:
        is_tf32 = self.case.dtype == "tf32"
        tolerance = _TF32_TOLERANCE if is_tf32 else _TOLERANCES[self.result().dtype]
        # The elements of a tiny result may all have cancelled to less than their usual size.
        bound = tolerance * max(expected.abs().max().item(), math.sqrt(terms))
        return lambda actual: (actual - expected).abs().max().item() <= bound


def _padded_int_mm(a: Tensor, b: Tensor) -> Tensor:
    def padded(matrix: Tensor, row_multiple: int) -> Tensor:
        rows, columns = -matrix.size(0) % row_multiple, -matrix.size(1) % 16
        return (F.pad(matrix, (0, columns, 0, rows)) if rows or columns else matrix).contiguous()

    return torch._int_mm(padded(a, 32), padded(b.T, 16).T)[: a.size(0), : b.size(1)]


class OneInfinity(Product):
    """A float32 product with one value that cannot be split, which must not slow the rest."""

    def input_sets(self, pool: InputPool, count: int) -> Sequence[Inputs]:
        input_sets = [(a.clone(), b) for a, b in super().input_sets(pool, count)]
        for a, _ in input_sets:
            a[..., -2, 0] = math.inf  # Not in a sampled row.
        return input_sets


class Scaled(Product):
    """An 8-bit product with a scale per row and per column, to bfloat16."""

    def operands(self) -> list[Operand]:
        scales = [Operand(shape, torch.float32) for shape in ((self.case.m, 1), (1, self.case.n))]
        return super().operands() + scales

    def result(self) -> Operand:
        return super().result()._replace(dtype=torch.bfloat16)

    def gemm_arguments(self, inputs: Inputs) -> dict[str, Any]:
        return dict(zip(("a", "b", "scale_a", "scale_b"), inputs, strict=True))

    def _through(self, namespace: Any) -> Function:
        gemm = namespace.gemm
        return lambda *inputs: gemm(**self.gemm_arguments(inputs), out_dtype=torch.bfloat16)

    def peers(self, compiled: bool) -> dict[str, Function]:
        return {"_scaled_mm": functools.partial(torch._scaled_mm, out_dtype=torch.bfloat16)}

    def fallback_peers(self) -> dict[str, Function]:
        return {}


class ScaledBiasRelu(Scaled):
    def operands(self) -> list[Operand]:
        return [*super().operands(), Operand((self.case.n,), torch.bfloat16)]

    def gemm_arguments(self, inputs: Inputs) -> dict[str, Any]:
        return {**super().gemm_arguments(inputs[:-1]), "bias": inputs[-1], "activation": "relu"}

    def peers(self, compiled: bool) -> dict[str, Function]:
        def eager(a: Tensor, b: Tensor, scale_a: Tensor, scale_b: Tensor, bias: Tensor) -> Tensor:
            return (torch._int_mm(a, b) * scale_a * scale_b + bias).relu().bfloat16()

        return {"compiled": _compile(eager)} if compiled else {"eager": eager}


def _eager_linear_relu(input: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return torch.relu(F.linear(input, weight, bias))


class LinearRelu(Product):
    interfaces = INTERFACES

    def operands(self) -> list[Operand]:
        m, n, k = self.case.m, self.case.n, self.case.k
        return [Operand(shape, self.dtype) for shape in ((m, k), (n, k), (n,))]

    def gemm_arguments(self, inputs: Inputs) -> dict[str, Any]:
        input, weight, bias = inputs[:3]
        return {"a": input, "b": weight.T, "bias": bias, "activation": "relu"}

    def ours(self, interface: str) -> Function:
        if interface != "module":
            return super().ours(interface)

        @functools.cache
        def layer_of(weight: Tensor, bias: Tensor) -> torch.nn.Module:
            layer = cutlass_ext.nn.LinearReLU(self.case.k, self.case.n, device="meta")
            for name, tensor in (("weight", weight), ("bias", bias)):
                is_parameter = isinstance(tensor, torch.nn.Parameter)
                setattr(layer, name, tensor if is_parameter else torch.nn.Parameter(tensor, False))
            return layer

        return lambda input, weight, bias: layer_of(weight, bias)(input)

    def _through(self, namespace: Any) -> Function:
        linear = namespace.linear
        return lambda input, weight, bias: linear(input, weight, bias, activation="relu")

    def peers(self, compiled: bool) -> dict[str, Function]:
        return {"_addmm_activation": lambda x, w, bias: torch._addmm_activation(bias, x, w.T)}


class EagerLinearRelu(LinearRelu):
    """Beside what a model's Python code calls, which is the peer for host cost."""

    def peers(self, compiled: bool) -> dict[str, Function]:
        return {"eager": _eager_linear_relu}


class LinearReluTrain(LinearRelu):
    """Forward, and the gradients of input, weight and bias."""

    def operands(self) -> list[Operand]:
        return [*super().operands(), self.result()]

    def input_sets(self, pool: InputPool, count: int) -> Sequence[Inputs]:
        return [(*leaves, grad.detach()) for *leaves, grad in super().input_sets(pool, count)]

    def ours(self, interface: str) -> Function:
        return _with_backward(super().ours(interface))

    def peers(self, compiled: bool) -> dict[str, Function]:
        forwards: dict[str, Function] = {"eager": _eager_linear_relu}
        if compiled:
            forwards["compiled"] = _compile(_eager_linear_relu)
        return {name: _with_backward(forward) for name, forward in forwards.items()}

    def checker(self, inputs: Inputs) -> Callable[[Any], bool]:
        forward_is_right = super().checker(inputs)
        input, weight, _, upstream = (tensor.detach() for tensor in inputs)
        m, n = self.case.m, self.case.n
        rows, features = _sampled_rows(m), _sampled_rows(n)

        def is_right(results: Sequence[Tensor]) -> bool:
            output, grad_input, grad_weight, grad_bias = results
            # The contender's own mask: rounding decides the sign of a sum near zero.
            grad = (upstream * (output > 0)).double()
            return (
                forward_is_right(output)
                and self._closeness_to(grad[rows] @ weight.double(), n)(grad_input[rows])
                and self._closeness_to(grad.T[features] @ input.double(), m)(grad_weight[features])
                and self._closeness_to(grad.sum(0), m)(grad_bias)
            )

        return is_right


def _with_backward(forward: Function) -> Function:
    def step(input: Tensor, weight: Tensor, bias: Tensor, upstream: Tensor) -> tuple[Tensor, ...]:
        output = forward(input, weight, bias)
        return output.detach(), *torch.autograd.grad(output, (input, weight, bias), upstream)

    return step


_WORKLOADS = {
    "product": Product,
    "one_infinity": OneInfinity,
    "scaled": Scaled,
    "scaled_bias_relu": ScaledBiasRelu,
    "linear_relu": LinearRelu,
    "eager_linear_relu": EagerLinearRelu,
    "linear_relu_train": LinearReluTrain,
}


def workload_of(case: Case) -> Product:
    return _WORKLOADS[case.workload](case)
