"""One timed plan with the figures derived from it, and its line of the table."""

from dataclasses import dataclass

from cutlass_ext._measuring.plans import Plan, describe_plan
from cutlass_ext._measuring.product import Product
from cutlass_ext._profiler.limits import Limits, gb_per_s, tflops
from cutlass_ext._profiler.measure import Timing


@dataclass(frozen=True)
class Result:
    """The fields are the columns of the CSV and the keys of the JSON."""

    shape: str
    batch: int
    m: int
    n: int
    k: int
    dtype: str
    layout: str
    epilogue: str
    correct: bool
    us: float
    tflops: float
    gb_per_s: float
    share_of_limit: float
    limit: str
    peer: str | None
    peer_us: float | None
    ratio: float | None
    candidate: int | None
    candidates: int | None
    plan: Plan


def result_of(product: Product, timing: Timing, limits: Limits) -> Result:
    problem = product.problem
    rate = tflops(problem, timing.us)
    bandwidth = gb_per_s(product.input_bytes() + product.result().bytes, timing.us)
    shares = {
        "arithmetic": rate / limits.tflops[problem.dtype],
        "memory": bandwidth / limits.gb_per_s,
    }
    limit = max(shares, key=shares.__getitem__)
    return Result(
        shape=problem.shape,
        **vars(problem),
        epilogue=str(product.epilogue),
        **vars(timing),
        tflops=rate,
        gb_per_s=bandwidth,
        share_of_limit=shares[limit],
        limit=limit,
        ratio=timing.peer_us / timing.us if timing.peer_us else None,
    )


HEADINGS = (
    f"{'us':>9} {'TFLOP/s':>7} {'GB/s':>5} {'of limit':>8} {'':10} {'peer us':>9} {'ratio':>6} "
    "check plan | peer"
)


def table_line(result: Result) -> str:
    peer = f"{result.peer_us:9.1f} {result.ratio:6.2f}" if result.peer else f"{'-':>9} {'-':>6}"
    rank = "" if result.candidate is None else f"#{result.candidate} of {result.candidates} "
    return (
        f"{result.us:9.1f} {result.tflops:7.1f} {result.gb_per_s:5.0f} "
        f"{result.share_of_limit:8.0%} {result.limit:10} {peer} "
        f"{'ok' if result.correct else 'WRONG':5} {rank}{describe_plan(result.plan)} | "
        f"{result.peer or 'none'}"
    )
