"""Mixed calls from many threads and streams, on a GPU that another kernel mostly occupies.

Usage: python contention.py DEVICE CALLS
"""

import math
import random
import resource
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import torch

import test_packed
from calls import FULL_EPILOGUE, random_call
from cutlass_ext._measuring.inputs import allow_tf32
from kernel_table import GATED_KERNELS, family_of, gated_plans, variants
from occupier import Occupier
from operands import KINDS, MAIN_KINDS, POISON
from quantized_layers import SCHEMES, random_layer

THREADS = 8
MIB = 1 << 20
SLOWEST_PLAN_US = 30

# Each kernel that can run one of these does so once, with a random variant of its plans.
FOR_EACH_KERNEL = [
    {"shape": (272, 264, 608), "epilogue": FULL_EPILOGUE},
    {"shape": (137, 139, 101), "layout": "cr", "placement": "unaligned"},
    {"shape": (64, 48, 8192), "layout": "rr", "epilogue": ("bias",)},
]
FOR_THE_PLANNER = [
    {"shape": (1, 300, 512), "epilogue": ("bias", "scales")},
    {"shape": (40, 24, 64), "batches": ((5, 1), (7,)), "placement": "strided"},
]
SEVERAL_WAVES = {"shape": (2304, 2048, 128)}


@dataclass(frozen=True)
class Job:
    run_into: Callable[[torch.Tensor], object]
    expected: torch.Tensor
    description: str
    plan: dict | None = None


def copied_from(function):
    return lambda out: out.copy_(function())


def jobs_of_call(call, rng, forces_kernels):
    """Straight on the operators, since `Call` sets the TF32 switch, which threads share."""
    operators, arguments, like = torch.ops.cutlass_ext, call.arguments, call.new_out()
    runs = [
        (copied_from(partial(operators.gemm.default, **arguments)), None),
        (partial(operators.gemm_into.default, **arguments), None),
    ]
    if forces_kernels and not like.is_complex():
        by_kernel = {}
        for plan in call.plans(like):
            if plan["estimated_us"] < SLOWEST_PLAN_US:
                by_kernel.setdefault(plan["kernel"], []).append(plan)
        for plans in by_kernel.values():
            plan = rng.choice(variants(plans))
            forced = partial(operators._gemm_with_plan.default, candidate=plan["index"])
            runs.append((partial(forced, **arguments), plan))
    for run_into, plan in runs:
        out = call.new_out()
        run_into(out)
        call.assert_right_in_guards(out, plan)
        yield Job(run_into, out, f"{call}, plan: {plan}", plan)


def problems_for(kind, device):
    if device == "cpu":
        return FOR_THE_PLANNER
    has_waves = kind.name in MAIN_KINDS and kind.a.itemsize < 8
    return FOR_EACH_KERNEL + FOR_THE_PLANNER + [SEVERAL_WAVES] * has_waves


def jobs_of_kinds(kinds, device):
    rng, jobs = random.Random(0), []
    for kind in kinds:
        for problem in problems_for(kind, device):
            call = random_call(kind, device, **problem, activation=rng.choice(kind.activations))
            jobs += jobs_of_call(call, rng, problem in FOR_EACH_KERNEL)
    return jobs


def packed_jobs(device):
    for name, function in test_packed.FUNCTIONS.items():
        for shape in [(136, 72, 112), (5, 9, 2051)]:
            pair = test_packed.operands(*shape, device)
            result = function(*pair)
            test_packed.assert_exact(name, result, *pair)
            yield Job(copied_from(partial(function, *pair)), result, f"{name} {shape}")


def quantized_jobs(device):
    for scheme in SCHEMES:
        for shape in [(7, 264, 1024), (150, 136, 384)]:
            layer = random_layer(scheme, device, shape, torch.bfloat16)
            yield Job(copied_from(layer.run), layer.check(), f"{scheme} {shape}")


def gated_jobs():
    """test_relu_mask.py checks their values."""
    operators, rng = torch.ops.cutlass_ext, random.Random(0)
    for kernel in GATED_KERNELS:
        grad, input, weight = (
            torch.randn(shape, dtype=KINDS[family_of(kernel)].a, device="cuda")
            for shape in [(1100, 136), (1100, 264), (136, 264)]
        )
        tensors = grad, operators._linear_with_mask(input, weight, None, 0)[1], input
        plan = rng.choice(variants(gated_plans(kernel, tensors)))

        def gradients(tensors=tensors, index=plan["index"]):
            results = operators._gated_gemm(*tensors, True, tensors[0].dtype, index)
            return torch.cat([result.flatten() for result in results])

        yield Job(copied_from(gradients), gradients(), f"plan: {plan}", plan)


class Worker:
    """A thread, a stream, and all results in one buffer, which one comparison checks."""

    def __init__(self, jobs, device, seed):
        self.jobs = random.Random(seed).sample(jobs, len(jobs))
        self.expected, outs = self._new_buffer(device)
        for job, out in zip(self.jobs, outs, strict=True):
            out.copy_(job.expected)
        self.buffer, self.outs = self._new_buffer(device)
        self.thread = ThreadPoolExecutor(1)
        if device == "cuda":
            self.thread.submit(torch.cuda.set_stream, torch.cuda.Stream()).result()

    def _new_buffer(self, device):
        sizes = [(job.expected.nbytes // 512 + 2) * 512 for job in self.jobs]
        buffer = torch.full((sum(sizes),), POISON, dtype=torch.uint8, device=device)
        return buffer.view(torch.int64), [
            part[: job.expected.nbytes].view(job.expected.dtype).view(job.expected.shape)
            for job, part in zip(self.jobs, buffer.split(sizes), strict=True)
        ]

    def _run(self, rounds):
        pairs = list(zip(self.jobs, self.outs, strict=True))
        for _ in range(rounds):
            self.buffer.fill_(-1)
            for job, out in pairs:
                job.run_into(out)
            assert torch.equal(self.buffer, self.expected), [
                job.description for job, out in pairs if not torch.equal(out, job.expected)
            ]

    def start(self, rounds):
        return self.thread.submit(self._run, rounds)


def memory_in_use():
    resident_pages = int(Path("/proc/self/statm").read_text().split()[1])
    return {
        "allocated": torch.cuda.memory_allocated(),
        "reserved": torch.cuda.memory_reserved(),
        "host": resident_pages * resource.getpagesize(),
    }


def contend(jobs, device, calls, occupier):
    workers = [Worker(jobs, device, seed) for seed in range(THREADS)]
    if occupier:
        torch.cuda.synchronize()
    # Loads the kernels and fills the allocator's caches.
    for future in [worker.start(2) for worker in workers]:
        future.result()

    rounds = math.ceil(calls / THREADS / len(jobs))
    before, start = memory_in_use(), time.monotonic()
    futures = [worker.start(rounds) for worker in workers]
    if occupier:
        share = occupier.run_until(lambda: all(future.done() for future in futures))
        print(f"{occupier.blocks} multiprocessors were occupied for {share:.0%} of the time")
    for future in futures:
        future.result()
    growth = {name: used - before[name] for name, used in memory_in_use().items()}
    seconds = time.monotonic() - start
    print(f"{rounds * THREADS * len(jobs)} calls in {seconds:.1f} s; bytes of growth: {growth}")
    assert growth["allocated"] <= 0
    assert growth["reserved"] <= 0
    assert growth["host"] < 64 * MIB
    assert not occupier or share > 0.8


def assert_varied(plans):
    kernels = {plan["kernel"] for plan in plans}
    print(f"{len(plans)} forced plans of {len(kernels)} kernels")
    assert any(plan["splits"] > 1 for plan in plans)
    assert any(plan["repack"] for plan in plans)
    if any(kernel.startswith("hopper") for kernel in kernels):
        assert all(any(plan["cluster"][dim] > 1 for plan in plans) for dim in range(3))


def main(device, calls):
    torch.manual_seed(0)
    occupier = Occupier() if device == "cuda" else None
    jobs = jobs_of_kinds([kind for kind in KINDS.values() if not kind.tf32], device)
    jobs += [*packed_jobs(device), *quantized_jobs(device)]
    if occupier:
        jobs += gated_jobs()
        assert_varied([job.plan for job in jobs if job.plan])
    contend(jobs, device, calls, occupier)
    if occupier:
        with allow_tf32(True):
            contend(jobs_of_kinds([KINDS["tf32"]], device), device, calls // 20, occupier)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
