"""The computations of the regimes, and the interfaces through which they are called."""

import functools
import itertools
import json
import math
from collections.abc import Callable, Sequence
from typing import Any, cast, get_args

import torch
import torch.nn.functional as F
from torch import Tensor

import cutlass_ext
from benchmarks import packed, quantized
from benchmarks.cases import Case
from cutlass_ext._measuring.epilogue import PLAIN, Epilogue
from cutlass_ext._measuring.inputs import InputPool, Operand
from cutlass_ext._measuring.product import Inputs, Product, sampled_rows
from cutlass_ext.timing import Function, Method, copies_to_fill_l2

INTERFACES = ("operator", "function", "module", "compiled")

_operators = torch.ops.cutlass_ext
# The mode of that name, without CUDA graphs, its logs or its coordinate descent, which does not
# tune products and compiles its trials one at a time.
_MAX_AUTOTUNE = {
    "max_autotune": True,
    "autotune_num_choices_displayed": 0,
    "max_autotune_report_choices_stats": False,
}


def _compile(function: Function, options: dict[str, Any] | None = None) -> Function:
    torch.compiler.reset()  # Or the shapes of earlier cases use up the recompilation limit.
    return torch.compile(function, fullgraph=True, dynamic=False, options=options)


class Workload(Product):
    interfaces: Sequence[str] = ("operator", "function", "compiled")
    epilogue = PLAIN

    def __init__(self, case: Case) -> None:
        super().__init__(case, self.epilogue)
        self.case = case

    def input_sets(self, pool: InputPool, count: int) -> Sequence[Inputs]:
        return [
            [torch.nn.Parameter(tensor) for tensor in inputs] if self.case.requires_grad else inputs
            for inputs in super().input_sets(pool, count)
        ]

    def ours(self, interface: str) -> Function:
        if interface == "compiled":
            return _compile(self.through(cutlass_ext))
        return self.through(_operators if interface == "operator" else cutlass_ext)

    def peers(self, compiled: bool = False) -> dict[str, Function]:
        return super().peers()

    def autotuned_peer(self) -> Function:
        return _compile(next(iter(self.peers().values())), _MAX_AUTOTUNE)


class OneInfinity(Workload):
    """A float32 product with one value that cannot be split, which must not slow the rest."""

    def input_sets(self, pool: InputPool, count: int) -> Sequence[Inputs]:
        input_sets = [(a.clone(), b) for a, b in super().input_sets(pool, count)]
        for a, _ in input_sets:
            a[..., -2, 0] = math.inf  # Not in a sampled row.
        return input_sets


class Scaled(Workload):
    """An 8-bit product with a scale per row and per column, to bfloat16."""

    epilogue = Epilogue(("scale",))

    def fallback_peers(self) -> dict[str, Function]:
        return {}


class ScaledBiasRelu(Scaled):
    epilogue = Epilogue(("scale", "bias"), "relu")

    def peers(self, compiled: bool = False) -> dict[str, Function]:
        (eager,) = super().peers().values()
        return {"compiled": _compile(eager)} if compiled else {"eager": eager}


class Packed(Workload):
    """A product of packed rows, beside unpacking them for `torch._int_mm`. K counts values."""

    operator: str
    values_per_byte: int
    peer: Function

    def operands(self) -> list[Operand]:
        length = math.ceil(self.case.k / self.values_per_byte)
        return [
            Operand((self.case.m, length), torch.uint8, self.case.layout[0] == "c"),
            Operand((self.case.n, length), torch.uint8, self.case.layout[1] == "r"),
        ]

    def through(self, namespace: Any) -> Function:
        function: Function = getattr(namespace, self.operator)
        return function

    def peers(self, compiled: bool = False) -> dict[str, Function]:
        return {"eager": self.peer} | ({"compiled": _compile(self.peer)} if compiled else {})

    def fallback_peers(self) -> dict[str, Function]:
        return {}


class Int4(Packed):
    operator = "gemm_int4"
    values_per_byte = 2
    peer = staticmethod(packed.int4_product)

    def gemm_arguments(self, inputs: Inputs) -> dict[str, Any]:
        a, b = map(packed.nibbles, inputs)
        return {"a": a, "b": b.T}


class Binary(Packed):
    operator = "gemm_binary"
    values_per_byte = 8
    peer = staticmethod(packed.hamming_distances)

    def gemm_arguments(self, inputs: Inputs) -> dict[str, Any]:
        a, b = map(packed.bits, inputs)
        return {"a": torch.cat([a, 1 - a], 1), "b": torch.cat([1 - b, b], 1).T}

    def plan(self, inputs: Inputs) -> dict[str, Any]:
        return {}  # `explain` takes no bits.


def _eager_linear_relu(input: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return torch.relu(F.linear(input, weight, bias))


def _as_parameter(tensor: Tensor) -> torch.nn.Parameter:
    return tensor if isinstance(tensor, torch.nn.Parameter) else torch.nn.Parameter(tensor, False)


class LinearRelu(Workload):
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
            layer.weight, layer.bias = _as_parameter(weight), _as_parameter(bias)
            return layer

        return lambda input, weight, bias: layer_of(weight, bias)(input)

    def through(self, namespace: Any) -> Function:
        linear = namespace.linear
        return lambda input, weight, bias: linear(input, weight, bias, activation="relu")

    def peers(self, compiled: bool = False) -> dict[str, Function]:
        return {"_addmm_activation": lambda x, w, bias: torch._addmm_activation(bias, x, w.T)}

    def autotuned_peer(self) -> Function:
        return _compile(_eager_linear_relu, _MAX_AUTOTUNE)


class EagerLinearRelu(LinearRelu):
    """Beside what a model's Python code calls, which is the peer for host cost."""

    def peers(self, compiled: bool = False) -> dict[str, Function]:
        return {"eager": _eager_linear_relu}


class LinearReluTrain(LinearRelu):
    """Forward, and the gradients of input, weight and bias."""

    def operands(self) -> list[Operand]:
        return [*super().operands(), self.result()]

    def input_sets(self, pool: InputPool, count: int) -> Sequence[Inputs]:
        return [(*leaves, grad.detach()) for *leaves, grad in super().input_sets(pool, count)]

    def ours(self, interface: str) -> Function:
        return _with_backward(super().ours(interface))

    def peers(self, compiled: bool = False) -> dict[str, Function]:
        forwards: dict[str, Function] = {"eager": _eager_linear_relu}
        if compiled:
            forwards["compiled"] = _compile(_eager_linear_relu)
        return {name: _with_backward(forward) for name, forward in forwards.items()}

    def autotuned_peer(self) -> Function:
        return _with_backward(super().autotuned_peer())

    def checker(self, inputs: Inputs) -> Callable[[Any], bool]:
        forward_is_right = super().checker(inputs)
        input, weight, _, upstream = (tensor.detach() for tensor in inputs)
        m, n = self.case.m, self.case.n
        rows, features = sampled_rows(m), sampled_rows(n)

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


class QuantizedLinear(Workload):
    """A quantised layer beside the 16-bit one that it replaces. The workload names the scheme."""

    interfaces = INTERFACES

    def __init__(self, case: Case) -> None:
        super().__init__(case)
        self.scheme = cast(cutlass_ext.Scheme, case.workload)

    def set_count(self, method: Method) -> int:
        weight = quantized.weight_operand(self.scheme, self.case.n, self.case.k)
        return min(copies_to_fill_l2(weight.bytes), Method().max_input_sets)

    def input_sets(self, pool: InputPool, count: int) -> Sequence[Inputs]:
        m, n, k = self.case.m, self.case.n, self.case.k
        weights = quantized.random_weights(self.scheme, n, k, pool, count)
        input = Operand((m, k), self.dtype)
        # Inputs larger than the weights overflow L2 with fewer sets.
        inputs = pool.carve([input], _sets_of_equal_size(count, weights[0][0], input))
        return [(*input, *weight) for input, weight in zip(itertools.cycle(inputs), weights)]

    def peer_input_sets(self, input_sets: Sequence[Inputs]) -> Sequence[Inputs]:
        widened = Operand((self.case.n, self.case.k), self.dtype)
        count = _sets_of_equal_size(len(input_sets), input_sets[0][1], widened)
        return [
            (input, quantized.weight_values(weight, scale, self.case.k).to(self.dtype))
            for input, weight, scale in input_sets[-count:]
        ]

    def gemm_arguments(self, inputs: Inputs) -> dict[str, Any]:
        input, weight, scale = inputs
        return {"a": input, "b": weight.T, "scale_b": scale}

    def ours(self, interface: str) -> Function:
        if interface != "module":
            return super().ours(interface)

        @functools.cache
        def layer_of(weight: Tensor, scale: Tensor) -> torch.nn.Module:
            # Quantising a layer of the real size for each set would take longer than the timing.
            layer: Any = torch.nn.Linear(1, 1, bias=False, dtype=self.dtype)
            cutlass_ext.quantize(layer, self.scheme)
            layer.out_features, layer.in_features = self.case.n, self.case.k
            layer.quantized_weight, layer.weight_scale = _as_parameter(weight), _as_parameter(scale)
            return cast(torch.nn.Module, layer)

        return lambda input, weight, scale: layer_of(weight, scale)(input)

    def through(self, namespace: Any) -> Function:
        linear, scheme = namespace.quantized_linear, self.scheme
        return lambda input, weight, scale: linear(input, weight, scale, scheme=scheme)

    def plan(self, inputs: Inputs) -> dict[str, Any]:
        plan: dict[str, Any] = json.loads(self.candidate_plans(inputs)[0])
        return plan

    def candidate_plans(self, inputs: Inputs, out: Tensor | None = None) -> list[str]:
        return list(_operators._quantized_plans(*inputs, None, self.scheme, "none"))

    def run_candidate(self, index: int, inputs: Inputs, out: Tensor) -> Tensor:
        result: Tensor = _operators._quantized_with_plan(*inputs, None, self.scheme, "none", index)
        return result

    def peers(self, compiled: bool = False) -> dict[str, Function]:
        return {f"{self.case.dtype} linear": F.linear}

    def checker(self, inputs: Inputs) -> Callable[[Any], bool]:
        input, weight, scale = inputs
        rows = sampled_rows(self.case.m)
        values = quantized.weight_values(weight, scale, self.case.k).double()
        # A scheme may round its input. The peer does not.
        checks = [
            self._closeness_to(sample @ values.T, terms=1)
            for sample in (quantized.rounded_rows(self.scheme, input[rows]), input[rows].double())
        ]
        return lambda result: any(is_close(result[rows]) for is_close in checks)


def _sets_of_equal_size(count: int, weight: Tensor, other: Operand) -> int:
    """How many of `other`, up to `count`, take as much memory as `count` weights."""
    return min(count, math.ceil(count * weight.nbytes / other.bytes))


_WORKLOADS: dict[str, type[Workload]] = {
    "product": Workload,
    "one_infinity": OneInfinity,
    "scaled": Scaled,
    "scaled_bias_relu": ScaledBiasRelu,
    "int4": Int4,
    "binary": Binary,
    "linear_relu": LinearRelu,
    "eager_linear_relu": EagerLinearRelu,
    "linear_relu_train": LinearReluTrain,
    **dict.fromkeys(get_args(cutlass_ext.Scheme), QuantizedLinear),
}


def workload_of(case: Case) -> Workload:
    return _WORKLOADS[case.workload](case)
