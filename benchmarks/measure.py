"""Times one case beside PyTorch."""

import math
from dataclasses import dataclass
from typing import Any

from benchmarks.cases import Case
from benchmarks.workloads import Workload
from cutlass_ext._measuring.contest import Contest
from cutlass_ext._measuring.inputs import InputPool
from cutlass_ext._measuring.product import Inputs
from cutlass_ext.timing import DeviceTimer, compare_host_cost

_OURS = "ours"
_PEER_AGAIN = "peer again"


@dataclass(frozen=True)
class Contenders:
    interface: str = "operator"
    compiled_peers: bool = True
    noise: bool = True


@dataclass(frozen=True)
class Measurement:
    regime: str
    case: Case
    plan: dict[str, Any]
    correct: bool
    ours_us: float
    peer: str  # The fastest one.
    peer_us: float
    noise: float | None  # The peer's time over its own.

    @property
    def ratio(self) -> float:
        return self.peer_us / self.ours_us


def measure_device_time(
    regime: str, workload: Workload, contenders: Contenders, pool: InputPool, timer: DeviceTimer
) -> Measurement:
    contest = Contest(workload, pool, timer)
    # Both are made before either runs, since making a compiled one resets the compiler.
    function, peers = workload.ours(contenders.interface), workload.peers(contenders.compiled_peers)
    ours, correct = contest.capture(function)
    replays = contest.capture_peers(peers)
    favourite = min(replays, key=lambda name: replays[name].rough_us)
    again = {_PEER_AGAIN: replays[favourite]} if contenders.noise else {}
    times = timer.compare({_OURS: ours, **replays, **again})
    return _measurement(regime, workload, contest.inputs, correct, times, favourite)


def measure_host_cost(
    regime: str, workload: Workload, contenders: Contenders, pool: InputPool, timer: DeviceTimer
) -> Measurement:
    (inputs,) = workload.input_sets(pool, 1)
    function = workload.ours(contenders.interface)
    ((name, peer),) = workload.peers().items()
    correct = workload.checker(inputs)(function(*inputs))
    again = {_PEER_AGAIN: peer} if contenders.noise else {}
    times = compare_host_cost({_OURS: function, name: peer, **again}, inputs, timer.method)
    return _measurement(regime, workload, inputs, correct, times, name)


def _measurement(
    regime: str,
    workload: Workload,
    inputs: Inputs,
    correct: bool,
    times: dict[str, float],
    repeated_peer: str,
) -> Measurement:
    ours_us = times.pop(_OURS)
    noise = times[repeated_peer] / times.pop(_PEER_AGAIN, math.nan)
    peer = min(times, key=times.__getitem__)
    return Measurement(
        regime=regime,
        case=workload.case,
        plan=workload.plan(inputs),
        correct=correct,
        ours_us=ours_us,
        peer=peer,
        peer_us=times[peer],
        noise=None if math.isnan(noise) else noise,
    )
