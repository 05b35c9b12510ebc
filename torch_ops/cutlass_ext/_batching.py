"""Rules for ``torch.vmap``: the mapped dimension becomes one more batch dimension of one call."""

import functools
from collections.abc import Callable, Container, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch._ops import OpOverload
from torch.utils._pytree import tree_leaves, tree_map

from cutlass_ext._support import has_kernel

_operators = torch.ops.cutlass_ext
_META = torch._C.DispatchKeySet(torch._C.DispatchKey.Meta)

Dims = Sequence[int | None]


class _Argument(NamedTuple):
    """A tensor whose first dimension is the mapped one, of size 1 if it `is_shared`."""

    tensor: Tensor
    is_shared: bool

    @staticmethod
    def of(tensor: Tensor, dim: int | None) -> "_Argument":
        if dim is None:
            return _Argument(tensor.unsqueeze(0), is_shared=True)
        return _Argument(tensor.movedim(dim, 0), is_shared=False)

    def expanded(self, size: int) -> Tensor:
        return self.tensor.expand(size, *self.tensor.shape[1:])

    def empty_sample(self) -> Tensor:
        return torch.empty(self.tensor.shape[1:], dtype=self.tensor.dtype, device="meta")


def _with_rank(tensor: Tensor, rank: int) -> Tensor:
    """Aligns a sample's dimensions to the right, as broadcasting does."""
    while tensor.dim() < rank:
        tensor = tensor.unsqueeze(1)
    return tensor


def _sample_result(operator: OpOverload, tensors: Sequence[Any], **options: Any) -> Tensor:
    """The result for one sample, without data. A bad argument is reported in a sample's terms."""
    samples = [each and each.empty_sample() for each in tensors]
    # Past the dispatch modes, since the FLOP counter would take this for work.
    result: Tensor = tree_leaves(operator.redispatch(_META, *samples, **options))[0]
    return result


def _gemm_with_bias_per_sample(
    operator: Callable[..., Any],
    tensors: Sequence[Any],
    result_dtype: torch.dtype,
    **options: Any,
) -> Any:
    """A call takes one bias, so these go in as `c`, in a dtype that holds them unrounded."""
    a, b, c, bias, *scales = tensors
    beta = options.pop("beta", 1)
    if c is not None and beta != 0:
        wide = torch.promote_types(c.dtype, _accumulator_dtype(bias))
        bias = bias.to(wide) + c.to(wide) * (int(beta) if wide == torch.int32 else beta)
    if bias.dtype == result_dtype:
        return operator(a, b, bias, None, *scales, **options)
    wide = torch.promote_types(result_dtype, _accumulator_dtype(bias))
    results = operator(a, b, bias.to(wide), None, *scales, **{**options, "out_dtype": wide})
    return tree_map(functools.partial(_round_to, dtype=result_dtype), results)


def _accumulator_dtype(bias: Tensor) -> torch.dtype:
    return torch.float32 if bias.element_size() < 4 else bias.dtype


def _round_to(values: Tensor, dtype: torch.dtype) -> Tensor:
    if dtype == torch.int8:
        values = values.nan_to_num().round().clamp(-128, 127)
    return values.to(dtype)


def _arguments(tensors: Sequence[Any], dims: Dims, count: int) -> list[Any]:
    given = [
        None if tensor is None else _Argument.of(tensor, dim)
        for tensor, dim in zip(tensors, dims, strict=True)
    ]
    return given + [None] * (count - len(given))


def _autocast(tensors: Sequence[Any], positions: Container[int]) -> Sequence[Any]:
    """Autocast itself runs after these rules, too late for the check of a sample."""
    device = tensors[0].device.type
    if not (has_kernel(tensors[0]) and torch.is_autocast_enabled(device)):
        return tensors
    return [
        tensor.to(torch.get_autocast_dtype(device))
        if index in positions and tensor is not None and has_kernel(tensor)
        else tensor
        for index, tensor in enumerate(tensors)
    ]


def _batched_gemm(
    operator: Callable[..., Any],
    size: int,
    arguments: Sequence[Any],
    sample: Tensor,
    **options: Any,
) -> Any:
    a, b, c, bias, *scales = arguments
    a_is_vector, b_is_vector = a.tensor.dim() == 2, b.tensor.dim() == 2
    rank = 1 + sample.dim() + a_is_vector + b_is_vector

    def as_matrices(argument: _Argument | None) -> Tensor | None:
        if argument is None:
            return None
        tensor = _with_rank(argument.tensor, 1 + sample.dim())
        tensor = tensor.unsqueeze(-1) if b_is_vector else tensor
        return tensor.unsqueeze(-2) if a_is_vector else tensor

    def as_scale(argument: _Argument | None) -> Tensor | None:
        if argument is None:
            return None
        is_single = all(extent == 1 for extent in argument.tensor.shape[1:])
        return _with_rank(argument.tensor.flatten() if is_single else argument.tensor, rank)

    # The result takes its batch from the operands.
    left = _with_rank(a.expanded(size) if b.is_shared else a.tensor, rank)
    right = _with_rank(b.tensor.unsqueeze(-1) if b_is_vector else b.tensor, rank)
    tensors = [left, right, as_matrices(c), None, *map(as_scale, scales)]
    if bias is None or bias.is_shared:
        tensors[3] = bias and bias.tensor.flatten()
        results = operator(*tensors, **options)
    else:
        tensors[3] = _with_rank(bias.tensor, rank)
        results = _gemm_with_bias_per_sample(operator, tensors, sample.dtype, **options)
    return tree_map(lambda result: result.view(size, *sample.shape), results)


def _gemm_rule(
    operator: OpOverload, info: Any, dims: Dims, *tensors: Any, **options: Any
) -> tuple[Any, int]:
    # `c` has the result's dtype, which autocast does not choose if the caller has.
    positions = (0, 1, 3) if options.get("out_dtype") else (0, 1, 2, 3)
    arguments = _arguments(_autocast(tensors, positions), dims, count=6)
    sample = _sample_result(operator, arguments, **options)
    return _batched_gemm(operator, info.batch_size, arguments, sample, **options), 0


def _linear_rule(
    gemm: Callable[..., Any], info: Any, dims: Dims, *tensors: Any, **options: Any
) -> tuple[Any, int]:
    input, weight, bias = arguments = _arguments(_autocast(tensors, range(3)), dims, count=3)
    sample = _sample_result(_operators.linear.default, arguments, **options)
    b = weight._replace(tensor=weight.tensor.movedim(1, -1))
    arguments = [input, b, None, bias, None, None]
    return _batched_gemm(gemm, info.batch_size, arguments, sample, **options), 0


def _quantized_linear_rule(
    info: Any, dims: Dims, *tensors: Any, **options: Any
) -> tuple[Tensor, int]:
    operator = _operators.quantized_linear.default
    input, *others = arguments = _arguments(tensors, dims, count=4)
    _sample_result(operator, arguments, **options)
    if all(each is None or each.is_shared for each in others):
        return operator(input.tensor, *tensors[1:], **options), 0
    # A call takes one weight, so an ensemble makes a call for each member.
    batches = [each and each.expanded(info.batch_size) for each in arguments]
    results = [
        operator(*(None if each is None else each[index] for each in batches), **options)
        for index in range(info.batch_size)
    ]
    return torch.stack(results), 0


def _gemm_into_rule(
    info: Any, dims: Dims, out: Tensor, *tensors: Any, **options: Any
) -> tuple[None, None]:
    if dims[0] is None:
        raise RuntimeError("cutlass_ext: out is not mapped by vmap, expected one for each sample")
    destination, *arguments = _arguments((out, *tensors), dims, count=7)
    _sample_result(_operators.gemm_into.default, [destination, *arguments], **options)
    options["out_dtype"] = out.dtype
    sample = _sample_result(_operators.gemm.default, arguments, **options)
    with torch._C._DisableAutocast():
        results = _batched_gemm(_operators.gemm, info.batch_size, arguments, sample, **options)
    destination.tensor.copy_(results)
    return None, None


def _activation_backward_rule(
    info: Any,
    dims: Dims,
    grad: Tensor,
    saved: Tensor | None,
    activation: str,
    bias_dtype: torch.dtype | None,
) -> tuple[tuple[Tensor, Tensor], Dims]:
    grad = _Argument.of(grad, dims[0]).expanded(info.batch_size)
    through = grad_bias = grad.new_empty(info.batch_size, 0)
    if saved is not None:
        saved = _Argument.of(saved, dims[1]).expanded(info.batch_size)
        grad = through = _operators._activation_backward(grad, saved, activation, None)[0]
    if bias_dtype is not None:
        # The operator's own sum would run over the samples too.
        rows = _with_rank(grad if bias_dtype.is_complex else grad.real, 3).flatten(1, -2)
        grad_bias = rows.sum(1, dtype=torch.promote_types(rows.dtype, bias_dtype)).to(bias_dtype)
    return (through, grad_bias), (0, 0)


for _gemm, _linear in [
    (_operators.gemm.default, _operators.linear.default),
    (_operators._gemm_with_preactivation.default, _operators._linear_with_preactivation.default),
]:
    torch.library.register_vmap(_gemm, functools.partial(_gemm_rule, _gemm))
    torch.library.register_vmap(_linear, functools.partial(_linear_rule, _gemm))
torch.library.register_vmap(_operators.quantized_linear.default, _quantized_linear_rule)
torch.library.register_vmap(_operators.gemm_into.default, _gemm_into_rule)
torch.library.register_vmap(_operators._activation_backward.default, _activation_backward_rule)
