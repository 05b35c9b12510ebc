"""Rewrites the matrix products of a functional ATen graph to `gemm`, and grows their epilogues.

Inductor fuses elementwise work into its neighbours for free. So such work moves into a product
only where it would otherwise cost a pass over memory.
"""

import operator
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor, fx
from torch._guards import detect_fake_mode
from torch._inductor.lowering import fallbacks, needs_realized_inputs
from torch.fx.experimental.symbolic_shapes import statically_known_true, sym_eq

from cutlass_ext._graph_activations import find_activation
from cutlass_ext._support import has_kernel

aten = torch.ops.aten

_GEMM = torch.ops.cutlass_ext.gemm.default
_GEMM_WITH_PREACTIVATION = torch.ops.cutlass_ext._gemm_with_preactivation.default
_PRODUCTS = (aten.mm.default, aten.bmm.default, aten.addmm.default, aten.baddbmm.default)
_RESHAPES = (aten.reshape.default, aten.view.default)
# Positions among gemm's arguments.
_C, _BIAS = 2, 3


def rewrite_products(graph: fx.Graph) -> None:
    products = [
        node for node in graph.nodes if node.target in _PRODUCTS and has_kernel(_value(node))
    ]
    for product in products:
        _turn_into_gemm(product)
    for product in products:
        while _absorb_addend(product):
            pass
    for product in products:
        _absorb_activation(product)


def _turn_into_gemm(product: fx.Node) -> None:
    *addends, a, b = product.args
    product.target, product.args = _GEMM, (a, b)
    for addend in addends:
        assert isinstance(addend, fx.Node)
        is_bias = product.kwargs.get("beta", 1) == 1 and _is_row_of(addend, product)
        _set_argument(product, _BIAS if is_bias else _C, addend)


def _absorb_addend(product: fx.Node) -> bool:
    """Moves a sum that is the product's only reader into it. Tells whether there was one."""
    term = product
    while len(term.users) == 1 and next(iter(term.users)).target in _RESHAPES:
        (term,) = term.users
    if len(term.users) != 1:
        return False
    (total,) = term.users
    if total.target is not aten.add.Tensor or total.kwargs or len(total.all_input_nodes) != 2:
        return False
    (addend,) = (node for node in total.all_input_nodes if node is not term)
    if not (
        addend < product
        and isinstance(_value(addend), Tensor)
        and _value(addend).dtype == _value(product).dtype
        and _value(addend).device == _value(product).device
        and _have_same_shape(total, term)
        and _value(total).is_contiguous()
    ):
        return False

    if _is_free(product, _BIAS) and _is_row_of(addend, product) and _is_row_of(addend, term):
        _set_argument(product, _BIAS, addend)
    elif _is_free(product, _C) and "beta" not in product.kwargs and _saves_a_pass(addend, total):
        c = addend if _have_same_shape(term, product) else _view_as_result(addend, term, product)
        if c is None:
            return False
        _set_argument(product, _C, c)
    else:
        return False
    total.replace_all_uses_with(term)
    product.graph.erase_node(total)
    return True


def _saves_a_pass(addend: fx.Node, total: fx.Node) -> bool:
    """Whether both are in memory in any case, as a value with several readers mostly is."""
    base = addend
    while _is_view(base) or base.target is operator.getitem:
        base = base.all_input_nodes[0]
    has_addend = base.op == "placeholder" or _is_opaque(base) or len(base.users) > 1
    is_activated = (formula := find_activation(total)) and _must_be_stored(formula.nodes[-1])
    return has_addend and bool(_must_be_stored(total) or len(total.users) > 1 or is_activated)


def _view_as_result(addend: fx.Node, term: fx.Node, product: fx.Node) -> fx.Node | None:
    """`addend` in the shape of `product`, of which `term` is a view. None if that takes a copy."""
    if not (_have_same_shape(addend, term) and _value(addend).is_contiguous()):
        return None
    a, b = product.args[:2]
    *leading, columns = _value(product).shape
    sources = [*((a, dim, size) for dim, size in enumerate(leading)), (b, len(leading), columns)]
    sizes = [
        size if isinstance(size, int) else _insert(product, aten.sym_size.int, operand, dim)
        for operand, dim, size in sources
    ]
    return _insert(product, aten.reshape.default, addend, sizes)


def _absorb_activation(product: fx.Node) -> None:
    graph = product.graph
    views = list(_reshapes_of(product))
    for source in views:
        formula = find_activation(source)
        if formula is not None and _must_be_stored(formula.nodes[-1]):
            break
    else:
        return

    options = {**product.kwargs, "activation": formula.activation}
    readers = {user for view in views for user in view.users} - {*views, *formula.nodes}
    if readers:
        pair = _insert(product, _GEMM_WITH_PREACTIVATION, *product.args, **options)
        result = _insert(product, operator.getitem, pair, 0)
        product.replace_all_uses_with(_insert(product, operator.getitem, pair, 1))
    else:
        result = _insert(product, _GEMM, *product.args, **options)
    if source is not product:
        result = _insert(formula.nodes[-1], aten.reshape.default, result, source.args[1])
    formula.nodes[-1].replace_all_uses_with(result)
    for node in reversed(views + formula.nodes):
        if not node.users:
            graph.erase_node(node)


def _value(node: fx.Node) -> Any:
    return node.meta["val"]


def _have_same_shape(left: fx.Node, right: fx.Node) -> bool:
    return statically_known_true(sym_eq(_value(left).shape, _value(right).shape))


def _is_row_of(vector: fx.Node, matrix: fx.Node) -> bool:
    return statically_known_true(sym_eq(_value(vector).shape, _value(matrix).shape[-1:]))


def _is_view(node: fx.Node) -> bool:
    return isinstance(node.target, torch._ops.OpOverload) and node.target.is_view


def _is_opaque(node: fx.Node) -> bool:
    """Whether Inductor calls a ready-made kernel, which reads and writes whole tensors."""
    target = node.target
    return isinstance(target, torch._ops.OpOverload) and (
        target.namespace not in ("aten", "prims")
        or target in fallbacks
        or target in needs_realized_inputs
    )


def _must_be_stored(node: fx.Node) -> bool:
    return any(
        _must_be_stored(user) if _is_view(user) else user.op == "output" or _is_opaque(user)
        for user in node.users
    )


def _reshapes_of(node: fx.Node) -> Iterator[fx.Node]:
    """`node` and its reshaped views, each before its own views."""
    yield node
    for user in node.users:
        if user.target in _RESHAPES:
            yield from _reshapes_of(user)


def _is_free(gemm: fx.Node, position: int) -> bool:
    return len(gemm.args) <= position or gemm.args[position] is None


def _set_argument(gemm: fx.Node, position: int, value: fx.Node) -> None:
    # No more arguments than needed, since each one costs host time on every call.
    gemm.args += (None,) * (position + 1 - len(gemm.args))
    gemm.update_arg(position, value)


def _insert(before: fx.Node, target: Callable[..., Any], *args: Any, **kwargs: Any) -> fx.Node:
    with before.graph.inserting_before(before):
        node = before.graph.call_function(target, args, kwargs)
    values, keywords = fx.map_arg((args, kwargs), _value)
    fake_mode: Any = detect_fake_mode(_value(before))
    with fake_mode:
        node.meta["val"] = target(*values, **keywords)
    return node
