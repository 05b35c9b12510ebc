"""Sharding rules for DTensor.

Each tensor's dimensions get labels, as in ``einsum``. Splitting one label over a mesh dimension
shards the tensors that have it and replicates the others.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch.distributed.tensor import DTensor, Partial, Placement, Replicate, Shard
from torch.distributed.tensor._op_schema import OpSchema, OpStrategy, RuntimeSchemaInfo
from torch.distributed.tensor._ops.utils import expand_to_full_mesh_op_strategy

_operators = torch.ops.cutlass_ext

# "m", "n", "k", or a batch dimension's distance from the matrix.
Label = str | int
# For each result and then each tensor argument, on one mesh dimension.
Placements = list[Placement | None]


def _operand_labels(operand: OpStrategy, matrix: Sequence[Label]) -> list[Label]:
    return ["k"] if operand.ndim == 1 else [*range(operand.ndim - 2, 0, -1), *matrix]


def _split(tensor: OpStrategy, labels: Sequence[Label], label: Label) -> Placement:
    """`labels` are aligned to the right, and a dimension that is broadcast stays whole."""
    if label not in labels:
        return Replicate()
    dim = labels.index(label) + tensor.ndim - len(labels)
    return Shard(dim) if dim >= 0 and tensor.shape[dim] != 1 else Replicate()


def _is_sharded_as(tensor: OpStrategy, placement: Placement) -> bool:
    """Backward merges batches with rows, which DTensor often refuses if they are sharded. So the
    rules keep such a sharding of the caller's, but never bring one about."""
    return placement.is_shard() and placement in tensor.strategies[0].output_spec.placements


def _product_placements(
    schema: OpSchema, tensors: Sequence[Any], b_matrix: Sequence[Label]
) -> Iterator[Placements]:
    padded: list[Any] = [*tensors, *[None] * (6 - len(tensors))]
    a, b, c, bias, scale_a, scale_b = padded
    a_labels, b_labels = _operand_labels(a, ["m", "k"]), _operand_labels(b, b_matrix)
    batches = range(max(a.ndim, b.ndim) - 2, 0, -1)
    result = [*batches, *(label for label in "mn" if label in a_labels + b_labels)]
    matrices: list[Label] = [*batches, "m", "n"]
    labelled = [(a, a_labels), (b, b_labels), (c, result)]
    labelled += [(tensor, matrices) for tensor in (bias, scale_a, scale_b)]
    labelled = [(tensor, labels) for tensor, labels in labelled if tensor is not None]
    results = len(schema.op._schema.returns)

    yield [Replicate()] * (results + len(labelled))
    for dim, label in enumerate(result):
        inputs = [_split(tensor, labels, label) for tensor, labels in labelled]
        may_move = label == "n" and b.ndim == 2 and inputs[1].is_shard()
        if may_move or _is_sharded_as(a, inputs[0]) or _is_sharded_as(b, inputs[1]):
            yield [*[Shard(dim)] * results, *inputs]

    # Partial sums may neither be activated nor saturate, and integer addends cannot be shared out.
    is_linear = schema.kwargs_schema.get("activation", "none") == "none"
    is_floating = a.tensor_meta.dtype != torch.int8
    if is_linear and is_floating and a.shape[-1] != 1:
        # As partial sums themselves, the addends are counted once.
        addends = [Partial() for tensor in (c, bias) if tensor is not None]
        scales = [Replicate() for tensor in (scale_a, scale_b) if tensor is not None]
        operands = _split(a, a_labels, "k"), _split(b, b_labels, "k")
        yield [*[Partial()] * results, *operands, *addends, *scales]


def _gemm_placements(schema: OpSchema) -> Iterator[Placements]:
    return _product_placements(schema, schema.args_schema, ["k", "n"])


def _linear_placements(schema: OpSchema) -> Iterator[Placements]:
    input, weight, *bias = schema.args_schema
    return _product_placements(schema, [input, weight, None, *bias], ["n", "k"])


def _activation_backward_placements(schema: OpSchema) -> Iterator[Placements]:
    grad, saved, _, bias_dtype = schema.args_schema
    assert isinstance(grad, OpStrategy)

    def placements(values: Placement, sums: Placement) -> Placements:
        # A result that is not needed is an empty tensor.
        grad_bias = Replicate() if bias_dtype is None else sums
        if saved is None:
            return [Replicate(), grad_bias, values]
        return [values, grad_bias, values, values]

    yield placements(Replicate(), Replicate())
    yield placements(Shard(grad.ndim - 1), Shard(0))
    for dim in range(grad.ndim - 1):
        if _is_sharded_as(grad, Shard(dim)):
            yield placements(Shard(dim), Partial())
    if saved is None:
        yield placements(Partial(), Partial())


def _register(
    operator: torch._ops.OpOverload, rule: Callable[[OpSchema], Iterator[Placements]]
) -> None:
    def strategy(schema: OpSchema) -> OpStrategy:
        return expand_to_full_mesh_op_strategy(
            schema.get_mesh_from_args(),
            schema,
            list(rule(schema)),
            input_index=len(operator._schema.returns),
        )

    # DTensor caches its decisions. The public register_sharding would leave the activation, the
    # dtypes and the positions of absent tensors out of the key.
    key = RuntimeSchemaInfo(static_argnum=0, static_kwargkey=["activation", "out_dtype"])
    DTensor._op_dispatcher.sharding_propagator.register_op_strategy(operator, strategy, key)


_register(_operators.gemm.default, _gemm_placements)
_register(_operators._gemm_with_preactivation.default, _gemm_placements)
_register(_operators.linear.default, _linear_placements)
_register(_operators._linear_with_preactivation.default, _linear_placements)
_register(_operators._activation_backward.default, _activation_backward_placements)
