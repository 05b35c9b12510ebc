"""Fair timing of GPU work.

A card that is limited by power runs the same kernel 15% faster when cool. So contenders take
short turns in rotating order on a warm card, and each gets the median of its turns.
"""

import math
import statistics
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch

Function = Callable[..., Any]
InputSets = Sequence[Sequence[torch.Tensor]]

_WARM_UP_SECONDS = 0.15
_COOL_DOWN_SECONDS = 1.0
_MAX_RESERVED_BYTES = 8 << 30
# More than one, so that the host runs ahead of the GPU as it does in training.
_STEPS_PER_SLICE = 3


def copies_to_fill_l2(size_bytes: int, times: int = 4) -> int:
    l2_bytes: int = torch.cuda.get_device_properties().L2_cache_size
    return math.ceil(times * l2_bytes / size_bytes)


@dataclass(frozen=True)
class Method:
    """How long to measure. The defaults repeat a ratio to about 1%."""

    rounds: int = 12
    slice_us: float = 8000
    # The gap between two replays is about 2 us, so a short graph repeats its calls.
    min_graph_us: float = 500
    # Tiny operands would take thousands of sets to overflow L2.
    max_input_sets: int = 256

    def input_sets(self, input_bytes: int, result_bytes: int) -> int:
        """How many sets of inputs to cycle through, so that no call finds its own in L2."""
        by_inputs = copies_to_fill_l2(input_bytes)
        # A result of many times the cache's size evicts the inputs by itself.
        by_result = copies_to_fill_l2(result_bytes, times=16)
        return min(by_inputs, by_result, self.max_input_sets)

    def turns(self, names: Sequence[str]) -> Iterator[str]:
        """The contenders in running order. The first round only settles the clocks."""
        for round_index in range(1 + self.rounds):
            first = round_index % len(names)
            yield from (*names[first:], *names[:first])


QUICK = Method(rounds=5, slice_us=1500, min_graph_us=0, max_input_sets=64)


@dataclass
class Replay:
    """A function's calls on every set of inputs, as a CUDA graph."""

    graph: torch.cuda.CUDAGraph
    calls: int
    # Of the last set. Graphs share their memory, so it is valid until another one runs.
    result: Any
    # Per call, from a single replay.
    rough_us: float = math.nan

    def enqueue(self, times: int) -> Callable[[], float]:
        """Starts the replays. The returned function waits for them and gives us per call."""
        start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
        start.record()
        for _ in range(times):
            self.graph.replay()
        end.record()

        def microseconds() -> float:
            end.synchronize()
            return float(1000 * start.elapsed_time(end) / (times * self.calls))

        return microseconds


class DeviceTimer:
    """Measures device time by graph replay. Made by `device_timer`."""

    def __init__(self, method: Method) -> None:
        self.method = method
        self._last_busy = -math.inf
        self._pool = torch.cuda.graph_pool_handle()
        # A pool lives as long as one of its graphs. Giving it and the ordinary allocator one
        # large block each spares the captures cudaMalloc, and random shapes fragmentation.
        reserved_bytes = min(_MAX_RESERVED_BYTES, torch.cuda.mem_get_info()[0] // 8)

        def reserve() -> None:
            torch.empty(reserved_bytes, dtype=torch.uint8, device="cuda")[:1].zero_()

        reserve()
        self._pool_owner = self._record(reserve, [()])

    def capture(self, function: Function, input_sets: InputSets) -> Replay:
        """Captures `function(*inputs)` for each set, and runs it."""
        function(*input_sets[-1])  # Loading and compiling cannot be captured.
        self._warm_up_if_cool()
        trial = self._record_and_time(function, input_sets)
        passes = math.ceil(self.method.min_graph_us / (trial.rough_us * trial.calls))
        if passes <= 1:
            return trial
        return self._record_and_time(function, list(input_sets) * passes)

    def compare(self, replays: Mapping[str, Replay]) -> dict[str, float]:
        """The median microseconds per call of each contender."""
        slices = []
        for name in self.method.turns(list(replays)):
            replay = replays[name]
            times = max(1, round(self.method.slice_us / (replay.rough_us * replay.calls)))
            slices.append((name, replay.enqueue(times)))
        medians = _medians([(name, wait()) for name, wait in slices], list(replays))
        self._last_busy = time.perf_counter()
        return medians

    def _record(self, function: Function, input_sets: InputSets) -> Replay:
        # Not torch.cuda.graph, which synchronises and empties the allocator's cache.
        graph = torch.cuda.CUDAGraph()
        graph.capture_begin(pool=self._pool)
        try:
            for inputs in input_sets[:-1]:
                function(*inputs)
            result = function(*input_sets[-1])
        finally:
            graph.capture_end()
        return Replay(graph, len(input_sets), result)

    def _record_and_time(self, function: Function, input_sets: InputSets) -> Replay:
        replay = self._record(function, input_sets)
        replay.graph.replay()  # The first replay uploads the graph.
        replay.rough_us = replay.enqueue(1)()
        return replay

    def _warm_up_if_cool(self) -> None:
        if time.perf_counter() - self._last_busy > _COOL_DOWN_SECONDS:
            matrix = torch.randn(4096, 4096, dtype=torch.float16, device="cuda")
            torch.mm(matrix, matrix)
            deadline = time.perf_counter() + _WARM_UP_SECONDS
            while time.perf_counter() < deadline:
                for _ in range(8):
                    torch.mm(matrix, matrix)
                torch.cuda.synchronize()
        self._last_busy = time.perf_counter()


@contextmanager
def device_timer(method: Method) -> Iterator[DeviceTimer]:
    """A timer, with a stream that can be captured made current. Create the inputs inside."""
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        yield DeviceTimer(method)
        torch.cuda.synchronize()


def compare_host_cost(
    functions: Mapping[str, Function], inputs: Sequence[torch.Tensor], method: Method
) -> dict[str, float]:
    """The median wall-clock microseconds per call, for calls too small to occupy the GPU."""

    def run_slice(function: Function) -> float:
        torch.cuda.synchronize()
        calls, elapsed_us, start = 0, 0.0, time.perf_counter()
        while elapsed_us < method.slice_us:
            for _ in range(32):
                function(*inputs)
            calls += 32
            elapsed_us = 1e6 * (time.perf_counter() - start)
        return elapsed_us / calls

    names = list(functions)
    return _medians([(name, run_slice(functions[name])) for name in method.turns(names)], names)


def compare_steps(
    steps: Mapping[str, Function], device: torch.device, method: Method
) -> dict[str, float]:
    """The median wall-clock microseconds of calls as long as a model's training step."""
    synchronize = torch.get_device_module(device).synchronize

    def run_slice(step: Function) -> float:
        synchronize()
        start = time.perf_counter()
        for _ in range(_STEPS_PER_SLICE):
            step()
        synchronize()
        return 1e6 * (time.perf_counter() - start) / _STEPS_PER_SLICE

    names = list(steps)
    return _medians([(name, run_slice(steps[name])) for name in method.turns(names)], names)


def _medians(slices: Sequence[tuple[str, float]], names: Sequence[str]) -> dict[str, float]:
    settled = slices[len(names) :]
    return {name: statistics.median(us for turn, us in settled if turn == name) for name in names}
