"""Times one case beside PyTorch."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch

import cutlass_ext
from benchmarks.cases import Case
from benchmarks.inputs import InputPool
from benchmarks.workloads import Inputs, Product
from cutlass_ext.timing import DeviceTimer, Function, Replay, compare_host_cost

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


def cycled_inputs(workload: Product, pool: InputPool, timer: DeviceTimer) -> Sequence[Inputs]:
    input_bytes = sum(operand.bytes for operand in workload.operands())
    return workload.input_sets(pool, timer.method.input_sets(input_bytes, workload.result().bytes))


def capture_peers(
    workload: Product,
    peers: Mapping[str, Function],
    input_sets: Sequence[Inputs],
    is_right: Callable[[Any], bool],
    timer: DeviceTimer,
) -> dict[str, Replay]:
    """The peers that accept the case and get it right; failing that, the fallbacks that do."""
    refusals = []
    for functions in (peers, workload.fallback_peers()):
        usable = {}
        for name, function in functions.items():
            try:
                if is_right(function(*input_sets[-1])):
                    usable[name] = function
                else:
                    refusals.append(f"{name}: wrong result")
            except RuntimeError as error:
                refusals.append(f"{name}: {error}")
        if usable:
            return {name: timer.capture(function, input_sets) for name, function in usable.items()}
    raise RuntimeError(f"PyTorch cannot run this case: {'; '.join(refusals)}")


def measure_device_time(
    regime: str, workload: Product, contenders: Contenders, pool: InputPool, timer: DeviceTimer
) -> Measurement:
    input_sets = cycled_inputs(workload, pool, timer)
    is_right = workload.checker(input_sets[-1])
    # Both are made before either runs, since making a compiled one resets the compiler.
    function, peers = workload.ours(contenders.interface), workload.peers(contenders.compiled_peers)
    ours = timer.capture(function, input_sets)
    correct = is_right(ours.result)
    replays = capture_peers(workload, peers, input_sets, is_right, timer)
    favourite = min(replays, key=lambda name: replays[name].rough_us)
    again = {_PEER_AGAIN: replays[favourite]} if contenders.noise else {}
    times = timer.compare({_OURS: ours, **replays, **again})
    return _measurement(regime, workload, input_sets[-1], correct, times, favourite)


def measure_host_cost(
    regime: str, workload: Product, contenders: Contenders, pool: InputPool, timer: DeviceTimer
) -> Measurement:
    (inputs,) = workload.input_sets(pool, 1)
    function = workload.ours(contenders.interface)
    ((name, peer),) = workload.peers(compiled=False).items()
    correct = workload.checker(inputs)(function(*inputs))
    again = {_PEER_AGAIN: peer} if contenders.noise else {}
    times = compare_host_cost({_OURS: function, name: peer, **again}, inputs, timer.method)
    return _measurement(regime, workload, inputs, correct, times, name)


def _measurement(
    regime: str,
    workload: Product,
    inputs: Inputs,
    correct: bool,
    times: dict[str, float],
    repeated_peer: str,
) -> Measurement:
    ours_us = times.pop(_OURS)
    noise = times[repeated_peer] / times.pop(_PEER_AGAIN, math.nan)
    peer = min(times, key=times.__getitem__)
    with torch.no_grad():
        plan = cutlass_ext.explain(
            **workload.gemm_arguments(inputs), out_dtype=workload.result().dtype
        )
    return Measurement(
        regime=regime,
        case=workload.case,
        plan=plan,
        correct=correct,
        ours_us=ours_us,
        peer=peer,
        peer_us=times[peer],
        noise=None if math.isnan(noise) else noise,
    )
