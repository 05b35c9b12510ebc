"""What the card reaches, measured in the same way as the products that are held against it."""

from collections.abc import Iterable
from dataclasses import dataclass

import torch

from cutlass_ext._measuring.inputs import InputPool, Operand
from cutlass_ext._measuring.problem import Problem
from cutlass_ext._measuring.product import Product
from cutlass_ext._profiler.measure import Selection, time_plans
from cutlass_ext.timing import DeviceTimer, Function

# Many times the size of any L2.
_BUFFER = Operand((120 << 20,), torch.float32)
# Deep, so that filling the pipeline and writing the result count for little.
_LARGE_SHAPE = 4096, 4096, 8192


def tflops(problem: Problem, us: float) -> float:
    return 2 * max(problem.batch, 1) * problem.m * problem.n * problem.k / us / 1e6


def gb_per_s(moved_bytes: int, us: float) -> float:
    return moved_bytes / us / 1e3


@dataclass(frozen=True)
class Limits:
    gb_per_s: float
    tflops: dict[str, float]  # By dtype.

    def __str__(self) -> str:
        rates = ", ".join(f"{dtype} {rate:.0f} TFLOP/s" for dtype, rate in self.tflops.items())
        return f"memory {self.gb_per_s:.0f} GB/s, {rates}"


def measure_limits(dtypes: Iterable[str], pool: InputPool, timer: DeviceTimer) -> Limits:
    rates = {dtype: _arithmetic_rate(dtype, pool, timer) for dtype in dtypes}
    return Limits(_bandwidth(pool, timer), rates)


def _arithmetic_rate(dtype: str, pool: InputPool, timer: DeviceTimer) -> float:
    """The faster of our large product and PyTorch's."""
    problem = Problem(*_LARGE_SHAPE, dtype=dtype)
    (timing,) = time_plans(Product(problem), Selection(), pool, timer)
    return tflops(problem, min(timing.us, timing.peer_us or timing.us))


def _bandwidth(pool: InputPool, timer: DeviceTimer) -> float:
    """The faster of reading a buffer and of copying it, which moves its bytes twice."""
    (source,) = pool.carve([_BUFFER], 1)[0]
    target = torch.empty_like(source)
    functions: dict[str, Function] = {"read": torch.sum, "copy": target.copy_}
    times = timer.compare({name: timer.capture(functions[name], [[source]]) for name in functions})
    return gb_per_s(_BUFFER.bytes, min(times["read"], times["copy"] / 2))
