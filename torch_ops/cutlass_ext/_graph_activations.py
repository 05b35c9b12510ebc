"""Finds activations in a graph in which they have been decomposed into arithmetic.

Each PyTorch release and each model spells GELU in its own way. So the arithmetic is evaluated
rather than matched: a short analytic formula that agrees with an activation to nine digits, from
1e-4 to 1e4 on both sides of zero, is that activation.
"""

import heapq
from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor, fx
from torch._subclasses.fake_tensor import unset_fake_temporarily

from cutlass_ext._functions import Activation
from cutlass_ext._support import ACTIVATION_FUNCTIONS

aten = torch.ops.aten

_CAST = torch.ops.prims.convert_element_type.default
_ANALYTIC = {
    aten.add.Tensor,
    aten.sub.Tensor,
    aten.mul.Tensor,
    aten.div.Tensor,
    aten.neg.default,
    aten.pow.Tensor_Scalar,
    aten.erf.default,
    aten.exp.default,
    aten.sigmoid.default,
    aten.tanh.default,
}
_SMOOTH_ACTIVATIONS: tuple[Activation, ...] = ("gelu", "gelu_tanh", "silu")
_TOLERANCE = 1e-9


class Formula(NamedTuple):
    activation: Activation
    nodes: list[fx.Node]  # In the graph's order, so the last is the result.


def find_activation(source: fx.Node) -> Formula | None:
    """An activation of `source`, in its dtype, whose intermediate values nothing else reads."""
    for user in source.users:
        if user.target is aten.relu.default:
            return Formula("relu", [user])
    with unset_fake_temporarily():
        magnitudes = torch.logspace(-4, 4, 129, dtype=torch.float64, device="cpu")
        probe = torch.cat([-magnitudes, magnitudes])
        for node, values in _functions_of(source, probe):
            if node.meta["val"].dtype != source.meta["val"].dtype:
                continue
            for name in _SMOOTH_ACTIVATIONS:
                if values.allclose(ACTIVATION_FUNCTIONS[name](probe), _TOLERANCE, _TOLERANCE):
                    nodes = _nodes_between(source, node)
                    is_private = all(user in nodes for each in nodes[:-1] for user in each.users)
                    return Formula(name, nodes) if is_private else None
    return None


def _functions_of(source: fx.Node, probe: Tensor) -> Iterator[tuple[fx.Node, Tensor]]:
    """The nodes that are analytic in `source` alone, with their values where that is `probe`."""
    harmless_dtypes = (source.meta["val"].dtype, torch.float32)
    values = {source: probe}
    pending = sorted(source.users)
    while pending:
        node = heapq.heappop(pending)
        if node in values or not all(input in values for input in node.all_input_nodes):
            continue
        arguments, keywords = fx.map_arg((node.args, node.kwargs), values.__getitem__)
        if node.target is _CAST and node.args[1] in harmless_dtypes:
            values[node] = values[node.all_input_nodes[0]]
        elif node.target in _ANALYTIC and callable(node.target):
            values[node] = node.target(*arguments, **keywords)
        else:
            continue
        yield node, values[node]
        for user in node.users:
            heapq.heappush(pending, user)


def _nodes_between(source: fx.Node, result: fx.Node) -> list[fx.Node]:
    nodes, frontier = set(), {result}
    while frontier:
        nodes |= frontier
        frontier = {input for node in frontier for input in node.all_input_nodes} - {source}
    return sorted(nodes)
