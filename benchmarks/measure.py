"""Times one case beside PyTorch."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from benchmarks import nvidia_cutlass
from benchmarks.cases import Case
from benchmarks.workloads import Workload
from cutlass_ext._measuring.contest import Contest
from cutlass_ext._measuring.inputs import InputPool
from cutlass_ext._measuring.product import Inputs
from cutlass_ext.timing import DeviceTimer, Function, Replay, compare_host_cost

_OURS = "ours"
_PEER_AGAIN = "peer again"
# A single replay can mistake a configuration's time by this much.
_FINALIST_MARGIN = 1.1
_FINALISTS = 2

# Each gives a case's configurations, by name, of which the fastest counts.
OPTIONAL_PEERS: dict[str, Callable[[Workload], Mapping[str, Function]]] = {
    "inductor": lambda workload: {"max-autotune": workload.autotuned_peer()},
    "cutlass": lambda workload: nvidia_cutlass.configurations(workload.case),
}


@dataclass(frozen=True)
class Contenders:
    interface: str = "operator"
    compiled_peers: bool = True
    noise: bool = True
    optional_peers: Sequence[str] = ()


@dataclass(frozen=True)
class Duel:
    """An optional peer against us, timed apart so that it does not sway the other figures."""

    configuration: str
    us: float
    ratio: float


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
    optional_peers: dict[str, Duel] = field(default_factory=dict)  # Those that take the case.

    @property
    def ratio(self) -> float:
        return self.peer_us / self.ours_us


def measure_device_time(
    regime: str, workload: Workload, contenders: Contenders, pool: InputPool, timer: DeviceTimer
) -> Measurement:
    contest = Contest(workload, pool, timer)
    # All are made before any runs, since making a compiled one resets the compiler.
    function, peers = workload.ours(contenders.interface), workload.peers(contenders.compiled_peers)
    optional = {name: OPTIONAL_PEERS[name](workload) for name in contenders.optional_peers}
    ours, correct = contest.capture(function)
    replays = contest.capture_peers(peers)
    favourite = min(replays, key=lambda name: replays[name].rough_us)
    again = {_PEER_AGAIN: replays[favourite]} if contenders.noise else {}
    times = timer.compare({_OURS: ours, **replays, **again})
    duels = {
        name: duel
        for name, configurations in optional.items()
        if (duel := _duel(ours, configurations, contest, timer))
    }
    measurement = _measurement(regime, workload, contest.inputs, correct, times, favourite)
    return replace(measurement, optional_peers=duels)


def _duel(
    ours: Replay, configurations: Mapping[str, Function], contest: Contest, timer: DeviceTimer
) -> Duel | None:
    replays, refusals = contest.capture_usable(configurations)
    if not replays:
        if refusals:
            print(f"[{refusals[0].splitlines()[0]}]", end=" ")
        return None
    ranked = sorted(replays, key=lambda name: replays[name].rough_us)
    limit = _FINALIST_MARGIN * replays[ranked[0]].rough_us
    finalists = [name for name in ranked[:_FINALISTS] if replays[name].rough_us <= limit]
    times = timer.compare({_OURS: ours} | {name: replays[name] for name in finalists})
    best = min(finalists, key=times.__getitem__)
    return Duel(best, times[best], times[best] / times[_OURS])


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
