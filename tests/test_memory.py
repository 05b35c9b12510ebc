"""Scratch memory, and tensors past 2^31 elements."""

import pytest
import torch

from calls import call_on
from operands import KINDS, MAIN_KINDS, for_kinds, random_values

pytestmark = pytest.mark.cuda

MIB, GIB = 1 << 20, 1 << 30


def run_and_measure_scratch(call):
    torch.cuda.reset_peak_memory_stats()
    result = call.run()
    return result, torch.cuda.max_memory_allocated() - torch.cuda.memory_allocated()


def assert_sample_is_right(call, result):
    """About 40 rows and columns that end with the last, since float64 copies would not fit."""
    rows, columns = (
        slice((extent - 1) % (extent // 40 | 1), None, extent // 40 | 1)
        for extent in result.shape[-2:]
    )
    sample = call.but(a=call.a[..., rows, :], b=call.b[..., columns])
    sample.reference.assert_matches(result[..., rows, columns], lambda: call.describe(result))


@for_kinds(*MAIN_KINDS, devices=["cuda"])
def test_a_broadcast_batch_is_not_expanded(device, kind):
    a = random_values((64, 16, 2047), kind.a, device)
    b = random_values((2047, 1023), kind.b, device)  # Unaligned, so it may be repacked: once.
    for call in (
        call_on(kind, a, b.expand(64, -1, -1)),
        call_on(kind, b.T.expand(64, -1, -1), a.mT),
    ):
        result, scratch = run_and_measure_scratch(call)
        assert scratch < 64 * b.nbytes / 2, call.describe(result)
        assert_sample_is_right(call, result)


@for_kinds(*MAIN_KINDS, devices=["cuda"])
@pytest.mark.parametrize("strides", [(0, 0), (0, 1), (1, 0)], ids=str)
def test_a_stride_0_matrix_is_not_expanded(device, kind, strides):
    a = random_values((16384,), kind.a, device).as_strided((16384, 16384), strides)
    call = call_on(kind, a, random_values((64, 16384), kind.b, device).T)
    result, scratch = run_and_measure_scratch(call)
    assert scratch < 64 * MIB, call.describe(result)
    assert_sample_is_right(call, result)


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
        # An operand, then a result, of over 2^31 elements.
        ("bf16", (66000, 32768), (32768, 64)),
        ("int8", (80000, 64), (64, 28672)),
    ],
    ids=str,
)
def test_large_problems_are_right_within_the_scratch_limit(name, a_shape, b_shape):
    kind = KINDS[name]
    a, b = random_values(a_shape, kind.a, "cuda"), random_values(b_shape, kind.b, "cuda")
    call = call_on(kind, a, b)
    result, scratch = run_and_measure_scratch(call)
    assert scratch <= GIB, call.describe(result)
    assert_sample_is_right(call, result)


@pytest.fixture(autouse=True)
def memory_returned_to_other_processes():
    yield
    torch.cuda.empty_cache()
