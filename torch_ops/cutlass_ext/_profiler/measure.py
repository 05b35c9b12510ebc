"""Verifies and times a product's plans, each beside PyTorch."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

import torch

from cutlass_ext._measuring.contest import Contest, NoPeerError
from cutlass_ext._measuring.inputs import InputPool, allow_tf32
from cutlass_ext._measuring.plans import Candidates, Plan
from cutlass_ext._measuring.product import Product
from cutlass_ext.timing import DeviceTimer, Replay

_OURS = "ours"


@dataclass(frozen=True)
class Selection:
    """Which plans to time. By default, the planner's choice."""

    patterns: Sequence[str] = ()
    every_candidate: bool = False

    def admits(self, kernel: str) -> bool:
        return any(fnmatchcase(kernel, f"*{pattern}*") for pattern in self.patterns or ["*"])

    def indices(self, plans: Sequence[Plan]) -> list[int]:
        kernels = [plan["kernel"] for plan in plans]
        # Plans come cheapest first, so a kernel's first is the one that the planner favours.
        return [
            index
            for index, kernel in enumerate(kernels)
            if self.admits(kernel) and (self.every_candidate or kernels.index(kernel) == index)
        ]


@dataclass(frozen=True)
class Timing:
    plan: Plan
    correct: bool
    us: float
    peer: str | None  # The fastest one, if PyTorch can run the product at all.
    peer_us: float | None
    candidate: int | None = None  # The plan's rank, unless the planner chose it.
    candidates: int | None = None


def time_plans(
    product: Product, selection: Selection, pool: InputPool, timer: DeviceTimer
) -> Iterator[Timing]:
    """One plan at a time: among many contenders, their average power would set the clock."""
    with allow_tf32(product.problem.dtype == "tf32"):
        contest = Contest(product, pool, timer)
        try:
            peers = contest.capture_peers(product.peers())
        except NoPeerError:
            peers = {}

        def beside_peers(replay: Replay) -> tuple[float, str | None, float | None]:
            times = timer.compare({_OURS: replay, **peers})
            peer = min(peers, key=times.__getitem__, default=None)
            return times[_OURS], peer, times[peer] if peer else None

        if not (selection.patterns or selection.every_candidate):
            # Not candidate 0: the operator may cut a large product into pieces.
            replay, correct = contest.capture(product.through(torch.ops.cutlass_ext))
            yield Timing(product.plan(contest.inputs), correct, *beside_peers(replay))
            return
        candidates = Candidates(product, contest.inputs)
        plans = candidates.plans
        for index in selection.indices(plans):
            replay, correct = contest.capture_candidate(candidates, index)
            yield Timing(plans[index], correct, *beside_peers(replay), index, len(plans))
