"""Calls of `quantized_linear` on random data, each with the plain product that it must equal."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import torch

from calls import call_on, numbered_plans
from operands import BF16, E4M3, F16, F32, INT8, KINDS, moved, place, random_values

SCHEMES = ("w8a16", "w4a16", "w8a8", "fp8")
INPUT_DTYPES = (F16, BF16, F32)
GROUP = 128

ops = torch.ops.cutlass_ext


def layer_kind_of(kernel):
    """A scheme and an input dtype that reach the kernel in a way that `gemm` does not."""
    if "_truncating_" in kernel:
        return "fp8", BF16
    return "w4a16", F16 if "_f16_" in kernel else BF16


def rounded_rows(input, dtype):
    values = input.float()
    largest = torch.nn.functional.pad(values.abs(), (0, 1)).amax(-1, keepdim=True)
    # A tensor, since PyTorch on a GPU would multiply by the reciprocal of a number.
    limit = torch.full_like(largest, 127 if dtype == INT8 else 448)
    scales = (largest / limit).clamp_min(torch.finfo(F32).smallest_normal)
    scaled = values * (1 / scales)
    return (scaled.round() if dtype == INT8 else scaled).to(dtype), scales


@dataclass(frozen=True, eq=False)
class Layer:
    scheme: str
    input: torch.Tensor
    weight: torch.Tensor
    scale: torch.Tensor
    bias: torch.Tensor | None
    activation: str

    @property
    def tensors(self):
        return self.input, self.weight, self.scale, self.bias

    def but(self, **changes):
        return replace(self, **changes)

    def to(self, device):
        tensors = (tensor if tensor is None else moved(tensor, device) for tensor in self.tensors)
        return Layer(self.scheme, *tensors, self.activation)

    def weight_values(self):
        """[N, K] in float64."""
        if self.scheme != "w4a16":
            return self.weight.double() * self.scale.double()[:, None]
        k = torch.arange(self.input.size(-1), device=self.weight.device)
        codes = (self.weight[:, k // 2] >> k % 2 * 4) & 15
        step, zero_point = self.scale.double()[k // GROUP].permute(2, 1, 0)
        return (codes - zero_point) * step

    @cached_property
    def product(self):
        common = {"bias": self.bias, "activation": self.activation, "out_dtype": self.input.dtype}
        if self.scheme in ("w8a8", "fp8"):
            rows, scales = rounded_rows(self.input, self.weight.dtype)
            kind = KINDS["int8_scaled" if self.scheme == "w8a8" else "e4m3"]
            return call_on(kind, rows, self.weight.T, scale_a=scales, scale_b=self.scale, **common)
        kind = KINDS["f16" if self.input.dtype == F16 else "bf16"]
        a = self.input.to(kind.a)
        if self.scheme == "w8a16":
            return call_on(kind, a, self.weight.T, scale_b=self.scale, **common)
        return call_on(kind, a, self.weight_values().to(kind.a).T, **common)

    def plans(self):
        plans = ops._quantized_plans(*self.tensors, self.scheme, self.activation)
        return numbered_plans(plans)

    def run(self, plan=None):
        # The allocator hands this block on to the result.
        self.input.new_full((*self.input.shape[:-1], len(self.weight)), math.nan)
        if plan is None:
            return ops.quantized_linear(
                *self.tensors, scheme=self.scheme, activation=self.activation
            )
        return ops._quantized_with_plan(*self.tensors, self.scheme, self.activation, plan["index"])

    def assert_right(self, result, plan=None):
        assert result.dtype == self.input.dtype
        assert result.is_contiguous()
        self.product.reference.assert_matches(result, lambda: f"{self.product}\nplan: {plan}")

    def check(self, plan=None):
        result = self.run(plan)
        self.assert_right(result, plan)
        return result


def random_layer(scheme, device, shape, dtype, *, activation="none", bias=True, placement="packed"):
    """`shape` is the input's leading dimensions, then N and K."""
    *rows, n, k = shape
    size = max(k, 1) ** -0.5
    if scheme == "w4a16":
        groups = -(-k // GROUP)
        weight = torch.randint(256, (n, groups * GROUP // 2), dtype=torch.uint8, device=device)
        steps = (torch.rand(groups, n, device=device) + 0.5) * size / 6
        scale = torch.stack([steps, torch.randint_like(steps, 16)], -1).to(BF16)
    else:
        weight = random_values((n, k), E4M3 if scheme == "fp8" else INT8, device)
        scale = (torch.rand(n, device=device) + 0.5) * size / (1 if scheme == "fp8" else 74)
    input = random_values((*rows, k), dtype, device)
    tensors = [place(tensor, "r", placement) for tensor in (input, weight, scale)]
    terms = place(random_values((n,), dtype, device), "r", placement) if bias else None
    return Layer(scheme, *tensors, terms, activation)
