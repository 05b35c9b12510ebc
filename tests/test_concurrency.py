"""Streams, threads and CUDA graphs."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from pathlib import Path

import pytest
import torch

import cutlass_ext
from calls import FULL_EPILOGUE, random_call
from operands import KINDS, MAIN_AND_COMPLEX_KINDS, for_kinds, random_values


def calls_that_use_scratch(kind, device):
    """One whose K is split and one whose operands are repacked."""
    deep, unaligned = (128, 128, 32768), (1000, 1002, 1001)
    if device == "cpu":
        deep, unaligned = (16, 16, 512), (30, 32, 31)
    return [
        random_call(kind, device, deep, epilogue=FULL_EPILOGUE),
        random_call(kind, device, unaligned, layout="cr", placement="unaligned"),
    ]


def captured(call, stream):
    # Not torch.cuda.graph, whose emptying of the allocator's cache is slow.
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.stream(stream):
        graph.capture_begin()
        try:
            result = call.run()
        finally:
            graph.capture_end()
    return graph, result


@for_kinds(*MAIN_AND_COMPLEX_KINDS, devices=["cuda"])
def test_a_graph_reads_its_inputs_when_replayed(device, kind):
    for call in calls_that_use_scratch(kind, device):
        graph, result = captured(call, torch.cuda.Stream())
        for _ in range(2):
            for tensor in call.tensors.values():
                tensor.copy_(random_values(tensor.shape, tensor.dtype, device))
            graph.replay()
            call.but().assert_right(result)  # A copy, whose reference is not yet computed.


@for_kinds(*MAIN_AND_COMPLEX_KINDS, devices=["cuda"])
def test_a_graph_outlives_another_of_its_stream(device, kind):
    stream = torch.cuda.Stream()
    for call in calls_that_use_scratch(kind, device):
        first, (second, result) = captured(call, stream), captured(call, stream)
        first[0].replay()
        torch.cuda.synchronize()
        del first
        torch.cuda.empty_cache()
        second.replay()
        call.assert_right(result)


@for_kinds(*MAIN_AND_COMPLEX_KINDS, devices=["cuda"])
def test_work_goes_on_the_current_stream(device, kind):
    for call in calls_that_use_scratch(kind, device):
        expected, late = call.run(), torch.zeros_like(call.a).copy_(call.a)
        call.a.zero_()
        torch.cuda.synchronize()
        with torch.cuda.stream(torch.cuda.Stream()):
            torch.cuda._sleep(4_000_000)  # Work on another stream would overtake the copy.
            call.a.copy_(late)
            assert torch.equal(call.run(), expected)


@for_kinds("bf16", "f32", devices=["cuda"])
@pytest.mark.parametrize("size", [64, 1024, 2560])
def test_each_launch_sees_the_result_of_the_one_before(device, kind, size):
    # A launch may start before its predecessor ends, and reuses the memory that one has read.
    start = random_values((size, size), kind.a, device)
    shift = torch.eye(size, dtype=kind.a, device=device).roll(1, 1)
    x = start
    for _ in range(10):
        x = cutlass_ext.gemm(shift, cutlass_ext.gemm(x, shift))
    assert torch.equal(x, start.roll((-10, 10), (0, 1)))


def test_threads_and_streams_get_the_same_bits(device):
    calls = [
        call
        for name in ("bf16", "f32", "int8")
        for call in calls_that_use_scratch(KINDS[name], device)
    ]

    def run_all():
        return [cutlass_ext.gemm(**call.arguments) for call in calls]

    def run_repeatedly(_):
        with torch.cuda.stream(torch.cuda.Stream()) if device == "cuda" else nullcontext():
            rounds = [run_all() for _ in range(5)]
            return all(all(map(torch.equal, results, expected)) for results in rounds)

    with ThreadPoolExecutor(6) as threads:
        # From a thread too: on the CPU, ATen's sums depend on the thread's own settings.
        expected = threads.submit(run_all).result()
        for call, result in zip(calls, expected, strict=True):
            call.assert_right(result)
        assert all(threads.map(run_repeatedly, range(6)))


def run_script(name, *arguments, timeout=None, **variables):
    """In a process of its own, which can be ended if it hangs."""
    command = [sys.executable, "-u", Path(__file__).with_name(name), *arguments]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)} | variables
    return subprocess.run(command, env=environment, timeout=timeout, check=False).returncode


@pytest.mark.cuda
def test_first_calls_of_a_process_and_of_the_backward_thread():
    assert run_script("first_calls.py") == 0


@pytest.mark.parametrize(
    ("device", "calls"),
    [
        ("cpu", 1000),
        pytest.param(
            "cuda", 100_000, marks=[pytest.mark.cuda, pytest.mark.stress, pytest.mark.exclusive]
        ),
    ],
)
def test_mixed_calls_under_contention(device, calls):
    # Streams that share a connection to the GPU wait for each other, and there are 8 by default.
    variables = {"CUDA_DEVICE_MAX_CONNECTIONS": "32", "OMP_NUM_THREADS": "1"}
    assert run_script("contention.py", device, str(calls), timeout=60, **variables) == 0
