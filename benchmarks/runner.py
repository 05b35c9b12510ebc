"""The loop over cases, with progress, a time budget and a record of failures."""

import math
import time
from collections.abc import Callable, Sequence

import torch

from benchmarks.cases import Case
from benchmarks.workloads import Workload, workload_of
from cutlass_ext._measuring.inputs import InputPool, allow_tf32
from cutlass_ext.timing import DeviceTimer, Method, device_timer

# Takes the regime's name, and returns the case's line of progress.
RunCase = Callable[[str, Workload, InputPool, DeviceTimer], str]


def run_cases(
    cases: Sequence[tuple[str, Case]], run_case: RunCase, method: Method, budget: float | None
) -> int:
    """Returns the number of cases that raised an error."""
    deadline = time.perf_counter() + (budget or math.inf)
    failures = 0
    with device_timer(method) as timer:
        pool = InputPool("cuda")
        for index, (regime, case) in enumerate(cases):
            if time.perf_counter() > deadline:
                print(f"Out of time after {index} of {len(cases)} cases.")
                break
            print(f"{index + 1:3}/{len(cases)} {regime:12} {case!s:28}", end=" ", flush=True)
            try:
                with allow_tf32(case.dtype == "tf32"):
                    line = run_case(regime, workload_of(case), pool, timer)
            except RuntimeError as error:
                torch.cuda.synchronize()  # Ends the run if the error has broken the context.
                failures += 1
                line = f"FAILED: {error}"
            print(line, flush=True)
    return failures
