"""At ten times the usual size, time and scratch memory grow no faster than the job."""

import pytest
import torch

from calls import random_call
from operands import for_kinds

pytestmark = [
    pytest.mark.stress,
    pytest.mark.exclusive,
    pytest.mark.usefixtures("memory_returned_to_other_processes"),
]

GROWTH = 10
USUAL = {"batches": 1, "m": 2048, "n": 2048, "k": 2048}
# The usual job stays in L2, and the clock varies with power.
TIME_MARGIN = 1.3


def call_of_size(kind, device, placement, batches, m, n, k):
    return random_call(kind, device, (m, n, k), placement=placement, batches=((batches,),) * 2)


def least_milliseconds(call):
    spans = [[torch.cuda.Event(enable_timing=True) for _ in range(2)] for _ in range(5)]
    for start, end in spans:
        torch.cuda._sleep(2_000_000)  # Lets the host run ahead, so that its time does not count.
        start.record()
        call.run()
        end.record()
    torch.cuda.synchronize()
    return min(start.elapsed_time(end) for start, end in spans)


@for_kinds("bf16", "f32", "int8", "e4m3", "f64", "c64", "bf16_int8", devices=["cuda"])
@pytest.mark.parametrize("placement", ["packed", "unaligned"])
def test_each_extent_grows_tenfold(device, kind, placement):
    usual = call_of_size(kind, device, placement, **USUAL)
    result, usual_scratch = usual.run_and_measure_scratch()
    # A larger job may gain from a copy that the usual one does without.
    scratch_limit = GROWTH * max(usual_scratch, usual.a.nbytes + usual.b.nbytes + result.nbytes)
    usual_time, slowdowns = least_milliseconds(usual), {}
    for name, extent in USUAL.items():
        large = call_of_size(kind, device, placement, **USUAL | {name: GROWTH * extent})
        result, scratch = large.run_and_measure_scratch()
        large.assert_sample_right(result)
        assert scratch <= min(scratch_limit, 1 << 30), large.describe(result)
        slowdowns[name] = round(least_milliseconds(large) / usual_time, 1)
    print(f"{1000 * usual_time:.0f} us, and at {GROWTH} times the size: {slowdowns}")
    assert max(slowdowns.values()) <= GROWTH * TIME_MARGIN
