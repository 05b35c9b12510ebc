"""What `gemm` must give, in float64, with a bound on the error of each element."""

import math
from dataclasses import dataclass

import pytest
import torch
import torch.nn.functional as F

from operands import E4M3, E5M2, F32, INT8, INT32

ACTIVATION_FUNCTIONS = {
    "none": lambda x: x,
    "relu": torch.relu,
    "gelu": F.gelu,
    "gelu_tanh": lambda x: F.gelu(x, approximate="tanh"),
    "silu": F.silu,
}
STEEPEST_ACTIVATION_SLOPE = 1.13


@dataclass(frozen=True)
class Reference:
    expected: torch.Tensor
    tolerance: torch.Tensor | float = 0.0

    def mismatches(self, actual):
        assert actual.shape == self.expected.shape
        actual = actual.detach().to(self.expected.dtype)
        close = (actual - self.expected).abs() <= self.tolerance
        return ~(close | (actual == self.expected) | (actual.isnan() & self.expected.isnan()))

    def assert_matches(self, actual, describe=str):
        """`describe` is called only on failure."""
        wrong = self.mismatches(actual)
        if wrong.any():
            actual = actual.detach().to(self.expected.dtype)
            pytest.fail(f"{self._describe_errors(actual, wrong)}\n{describe()}")

    def _describe_errors(self, actual, wrong):
        positions = torch.atleast_1d(wrong).nonzero()
        lines = [
            f"{len(positions)} of {tuple(wrong.shape)} elements are wrong, "
            f"{int((actual.isnan() & wrong).sum())} of them NaN (which unwritten ones are)"
        ]
        for dim, indices in enumerate(positions.T):
            lines.append(f"  along dimension {dim}: {_runs(indices.unique().tolist())}")
        tolerance = torch.as_tensor(self.tolerance, device=wrong.device).expand(wrong.shape)
        columns = (values[wrong][:4].tolist() for values in (actual, self.expected, tolerance))
        for position, got, expected, bound in zip(positions[:4].tolist(), *columns, strict=True):
            lines.append(f"  at {position}: {got:.9g}, expected {expected:.9g} +- {bound:.2g}")
        return "\n".join(lines)


def _runs(indices, limit=10):
    """Ranges such as `0-7 16-23`, whose pattern points to the warp or tile at fault."""
    present = set(indices)
    firsts = [index for index in indices if index - 1 not in present]
    lasts = [index for index in indices if index + 1 not in present]
    runs = [f"{first}-{last}" for first, last in zip(firsts, lasts, strict=True)]
    return " ".join(runs[:limit]) + (f" ... {runs[-1]}" if len(runs) > limit else "")


def widened(tensor):
    """Dense, so that the reference does not depend on how PyTorch multiplies odd views."""
    dtype = torch.complex128 if tensor.is_complex() else torch.float64
    return tensor.detach().resolve_conj().resolve_neg().to(dtype).contiguous()


def _accumulator_epsilon(kind):
    return torch.finfo(kind.a if kind.a.itemsize >= 8 else F32).eps


def _summation_error(kind, k):
    """Relative to |a| @ |b|."""
    if kind.a == INT8:
        return 0.0
    if kind.tf32 or kind.a in (E4M3, E5M2):
        # TF32 cuts each operand to 11 bits. fp8 tensor cores add up to 128 terms with about 14.
        return 2.0**-9
    # Tensor cores truncate 16 terms at a time, and signs are random.
    return _accumulator_epsilon(kind) * (8 + math.sqrt(k) / 2)


def _integer_reference(call):
    total = (widened(call.a) @ widened(call.b)).long() * call.alpha
    if call.c is not None:
        total = total + call.c.long() * call.beta
    if call.bias is not None:
        total = total + call.bias
    total = total.to(INT32) if call.out_dtype == INT32 else total.clamp(-128, 127)
    return Reference(ACTIVATION_FUNCTIONS[call.activation](total).double())


def reference_for(call):
    if call.kind.is_integer:
        return _integer_reference(call)

    a, b = widened(call.a), widened(call.b)
    factor = call.alpha
    for scale in (call.scale_a, call.scale_b):
        if scale is not None:
            factor = factor * widened(scale.squeeze() if scale.numel() == 1 else scale)
    terms = [factor * (a @ b)]
    if call.c is not None:
        terms.append(call.beta * widened(call.c))
    if call.bias is not None:
        terms.append(widened(call.bias))
    expected = ACTIVATION_FUNCTIONS[call.activation](sum(terms))

    error = _summation_error(call.kind, a.size(-1)) * abs(factor) * (a.abs() @ b.abs())
    # A rounding for each step of the epilogue, and a few for an exponential.
    steps = 4 if call.activation in ("none", "relu") else 12
    error = error + steps * _accumulator_epsilon(call.kind) * sum(term.abs() for term in terms)
    error = (error * STEEPEST_ACTIVATION_SLOPE).nan_to_num(0.0, 0.0)

    if call.out_dtype == INT8:
        return Reference(expected.clamp(-128, 127), error + 0.5)
    result = torch.finfo(call.out_dtype)
    size = expected.abs().nan_to_num(0.0, 0.0) + error
    return Reference(expected, error + result.eps / 2 * size.clamp_min(result.smallest_normal))
