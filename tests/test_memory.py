"""Scratch memory, and running out of it."""

from contextlib import contextmanager, suppress

import pytest
import torch

import test_packed
from calls import call_on, random_call
from operands import KINDS, MAIN_AND_COMPLEX_KINDS, MAIN_KINDS, for_kinds, random_values

pytestmark = [pytest.mark.cuda, pytest.mark.usefixtures("memory_returned_to_other_processes")]

MIB, GIB = 1 << 20, 1 << 30


@for_kinds(*MAIN_KINDS, devices=["cuda"])
def test_a_broadcast_batch_is_not_expanded(device, kind):
    def values(dtype, *shape):
        return random_values(shape, dtype, device)

    # Unaligned, so the shared matrix may be repacked: once.
    shared_a, shared_b = (
        values(dtype, 2047, 1023).expand(64, -1, -1) for dtype in (kind.a, kind.b)
    )
    for shared, call in (
        (shared_b, call_on(kind, values(kind.a, 64, 16, 2047), shared_b)),
        (shared_a, call_on(kind, shared_a.mT, values(kind.b, 64, 16, 2047).mT)),
    ):
        result, scratch = call.run_and_measure_scratch()
        assert scratch < shared.nbytes / 2, call.describe(result)
        call.assert_sample_right(result)


@for_kinds(*MAIN_KINDS, devices=["cuda"])
@pytest.mark.parametrize("strides", [(0, 0), (0, 1), (1, 0)], ids=str)
def test_a_stride_0_matrix_is_not_expanded(device, kind, strides):
    a = random_values((16384,), kind.a, device).as_strided((16384, 16384), strides)
    call = call_on(kind, a, random_values((64, 16384), kind.b, device).T)
    result, scratch = call.run_and_measure_scratch()
    assert scratch < 64 * MIB, call.describe(result)
    call.assert_sample_right(result)


@pytest.mark.large
@pytest.mark.parametrize(
    ("name", "a_shape", "b_shape"),
    [
        ("f32", (16384, 16384), (16384, 1024)),
        ("f32", (1024, 16384), (16384, 16384)),
        ("f32", (512, 1 << 19), (1 << 19, 512)),
        ("f32", (160, 1024, 1024), (160, 1024, 1024)),
        ("c64", (8192, 16384), (16384, 8192)),
        ("c128", (64, 1 << 20), (1 << 20, 64)),
        ("bf16", (30001, 20001), (20001, 1001)),
        ("int8", (1024, 36000), (36000, 36000)),
        ("bf16_int8", (1024, 36001), (36001, 36001)),
    ],
    ids=str,
)
def test_large_problems_are_right_within_the_scratch_limit(name, a_shape, b_shape):
    kind = KINDS[name]
    a, b = random_values(a_shape, kind.a, "cuda"), random_values(b_shape, kind.b, "cuda")
    call = call_on(kind, a, b)
    result, scratch = call.run_and_measure_scratch()
    assert scratch <= GIB, call.describe(result)
    call.assert_sample_right(result)


@contextmanager
def running_out_of_memory():
    """Expects the error, while this process alone can allocate only blocks of under 2 MiB."""
    torch.cuda.empty_cache()
    before, reserved = torch.cuda.memory_allocated(), torch.cuda.memory_reserved()
    torch.cuda.set_per_process_memory_fraction((reserved + 5 * MIB) / torch.cuda.mem_get_info()[1])
    ballast = []  # For the gaps between the tensors that are alive.
    try:
        with suppress(torch.OutOfMemoryError):
            for _ in range(reserved // (2 * MIB)):
                ballast.append(torch.empty(2 * MIB, dtype=torch.uint8, device="cuda"))
        with pytest.raises(torch.OutOfMemoryError):
            yield
    finally:
        ballast.clear()
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert torch.cuda.memory_allocated() <= before


@for_kinds(*MAIN_AND_COMPLEX_KINDS, devices=["cuda"])
def test_a_call_works_after_its_result_did_not_fit(device, kind):
    call = random_call(kind, device, (1536, 1536, 64))
    with running_out_of_memory():
        call.run()
    call.check()


@for_kinds("bf16", "f32", "int8", "e4m3", "f64", "c64", devices=["cuda"])
def test_a_call_works_after_its_scratch_did_not_fit(device, kind):
    call = random_call(kind, device, (1024, 1024, 4096), placement="strided")
    out = call.new_out()
    # A complex product always needs scratch, and the others do with the planner's usual choice.
    plan = None
    if not out.is_complex():
        first = next(plan for plan in call.plans(out) if plan["scratch_bytes"] >= 2 * MIB)
        plan = first if first["index"] > 0 else None
    with running_out_of_memory():
        call.run_into(out, plan)
    call.assert_right_in_guards(call.run_into(out, plan), plan)


def test_int4_works_after_its_unpacked_operands_did_not_fit():
    a, b = test_packed.operands(64, 64, 1 << 16, "cuda")
    with running_out_of_memory():
        test_packed.FUNCTIONS["int4"](a, b)
    test_packed.check("int4", a, b)
