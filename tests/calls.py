"""Calls of `gemm` on random data, and the checks of their results."""

import json
from dataclasses import dataclass, replace
from functools import cached_property

import torch

import cutlass_ext
from cutlass_ext._measuring.inputs import allow_tf32
from operands import (
    F32,
    INT8,
    INT32,
    Kind,
    assert_guards_intact,
    moved,
    place,
    poisoned,
    random_values,
)
from reference import reference_for

TENSOR_ARGUMENTS = ("a", "b", "c", "bias", "scale_a", "scale_b")
FULL_EPILOGUE = ("factors", "c", "bias", "scales")


def numbered_plans(plans):
    """An operator's JSON descriptions, each with the index that forces it."""
    return [json.loads(plan) | {"index": index} for index, plan in enumerate(plans)]


@dataclass(frozen=True, eq=False, repr=False)
class Call:
    kind: Kind
    out_dtype: torch.dtype
    a: torch.Tensor
    b: torch.Tensor
    c: torch.Tensor | None = None
    bias: torch.Tensor | None = None
    scale_a: torch.Tensor | None = None
    scale_b: torch.Tensor | None = None
    alpha: complex = 1
    beta: complex = 1
    activation: str = "none"

    def __repr__(self):
        tensors = ", ".join(
            f"{name}={tuple(tensor.shape)}:{tensor.stride()}+{tensor.storage_offset()}"
            for name, tensor in self.tensors.items()
        )
        return (
            f"Call({self.kind.name} -> {self.out_dtype}, {tensors}, "
            f"alpha={self.alpha}, beta={self.beta}, {self.activation})"
        )

    @property
    def tensors(self):
        named = {name: getattr(self, name) for name in TENSOR_ARGUMENTS}
        return {name: tensor for name, tensor in named.items() if tensor is not None}

    @property
    def arguments(self):
        scalars = {"alpha": self.alpha, "beta": self.beta, "activation": self.activation}
        return self.tensors | scalars

    @cached_property
    def reference(self):
        return reference_for(self)

    def but(self, **changes):
        return replace(self, **changes)

    def to(self, device):
        return self.but(**{name: moved(tensor, device) for name, tensor in self.tensors.items()})

    def new_out(self, order="r", placement="packed"):
        shape = self.reference.expected.shape
        return poisoned(shape, self.out_dtype, self.a.device, order, placement)

    def run(self):
        with allow_tf32(self.kind.tf32):
            return cutlass_ext.gemm(**self.arguments, out_dtype=self.out_dtype)

    def run_and_measure_scratch(self):
        torch.cuda.reset_peak_memory_stats()
        result = self.run()
        return result, torch.cuda.max_memory_allocated() - torch.cuda.memory_allocated()

    def run_into(self, out, plan=None):
        with allow_tf32(self.kind.tf32):
            if plan is None:
                torch.ops.cutlass_ext.gemm_into(out, **self.arguments)
            else:
                torch.ops.cutlass_ext._gemm_with_plan(
                    out, **self.arguments, candidate=plan["index"]
                )
        return out

    def plans(self, out):
        """Every plan on CUDA, the planner's choice first."""
        with allow_tf32(self.kind.tf32):
            plans = torch.ops.cutlass_ext._plans(out, **self.arguments)
        return numbered_plans(plans)

    def choice_and_cheapest_plans(self, out, key=lambda plan: plan["kernel"]):
        """None, for the planner's choice, then the cheapest plan for each value of `key`."""
        cheapest = {}
        for plan in self.plans(out) if out.is_cuda and not out.is_complex() else ():
            cheapest.setdefault(key(plan), plan)
        return [None, *cheapest.values()]

    def describe(self, out, plan=None):
        chosen = plan or (self.plans(out)[:1] if out.is_cuda else "ATen")
        return f"{self}\nout={out.stride()}+{out.storage_offset()}\nplan: {chosen}"

    def assert_right(self, result, plan=None):
        assert result.dtype == self.out_dtype
        self.reference.assert_matches(result, lambda: self.describe(result, plan))

    def assert_right_in_guards(self, out, plan=None):
        self.assert_right(out, plan)
        assert_guards_intact(out, lambda: self.describe(out, plan))

    def assert_sample_right(self, result, plan=None):
        """About 40 rows and columns that end with the last, where float64 copies would not fit."""
        rows, columns = (
            slice((extent - 1) % (extent // 40 | 1), None, extent // 40 | 1)
            for extent in result.shape[-2:]
        )
        sample = self.but(a=self.a[..., rows, :], b=self.b[..., columns]).reference
        sample.assert_matches(result[..., rows, columns], lambda: self.describe(result, plan))

    def check_into(self, order="r", placement="packed", plan=None):
        out = self.run_into(self.new_out(order, placement), plan)
        self.assert_right_in_guards(out, plan)
        return out

    def check_each_kernel(self):
        for plan in self.choice_and_cheapest_plans(self.new_out()):
            self.check_into(plan=plan)

    def check(self):
        """Through both operators."""
        self.check_into()
        result = self.run()
        assert result.is_contiguous()
        self.assert_right(result)
        return result


def call_on(kind, a, b, **fields):
    return Call(kind, fields.pop("out_dtype", kind.results[0]), a, b, **fields)


def random_call(
    kind,
    device,
    shape,
    *,
    layout="rc",
    placement="packed",
    batches=((), ()),
    epilogue=(),
    activation="none",
    out_dtype=None,
    c_order="r",
):
    """A call whose terms are of like size, so that a fault in any of them shows.

    `shape` is (m, n, k), `batches` the leading dimensions of a and of b, and `epilogue` a part
    of FULL_EPILOGUE.
    """
    m, n, k = shape
    out_dtype = out_dtype or kind.results[0]

    def tensor(shape, dtype, order="r", limit=128):
        return place(random_values(shape, dtype, device, limit), order, placement)

    # Or nearly every sum would saturate.
    limit = 3 if kind.is_integer and out_dtype == INT8 else 128
    fields = {
        "a": tensor((*batches[0], m, k), kind.a, layout[0], limit),
        "b": tensor((*batches[1], k, n), kind.b, layout[1], limit),
    }
    if "factors" in epilogue:
        fields |= {"alpha": -3, "beta": 2} if kind.is_integer else {"alpha": -0.7, "beta": 1.3}
    if "c" in epilogue:
        fields["c"] = tensor((*torch.broadcast_shapes(*batches), m, n), out_dtype, c_order, 32)
    if "bias" in epilogue:
        floating = F32 if out_dtype == INT8 else out_dtype
        fields["bias"] = tensor((n,), INT32 if kind.is_integer else floating, limit=32)
    if kind.always_scaled or ("scales" in epilogue and not kind.is_integer):
        for name, dtype, scale_shape in (
            ("scale_a", kind.a, (*batches[0], m, 1)),
            ("scale_b", kind.b, (*batches[1], 1, n)),
        ):
            size = max(k, 1) ** -0.25 / (74 if dtype == INT8 else 1)
            size *= 8 if out_dtype == INT8 else 1
            values = (torch.rand(scale_shape, device=device) + 0.5) * size
            fields[name] = place(values, "r", "bare" if placement == "bare" else "packed")
    return Call(kind, out_dtype, activation=activation, **fields)
