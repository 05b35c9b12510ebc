"""`gemm_int4` and `gemm_binary`, which are exact."""

import functools

import pytest
import torch

import cutlass_ext
from operands import INT32, LAYOUTS, PLACEMENTS, place
from profiling import kernels_launched_by
from reference import Reference

FUNCTIONS = {
    "int4": cutlass_ext.gemm_int4,
    "xor": cutlass_ext.gemm_binary,
    "and": functools.partial(cutlass_ext.gemm_binary, op="and"),
}

pytestmark = pytest.mark.parametrize("name", FUNCTIONS)


def operands(m, n, length, device):
    return [torch.randint(256, (rows, length), dtype=torch.uint8, device=device) for rows in (m, n)]


def fields(packed, width):
    shifts = torch.arange(0, 8, width, dtype=torch.uint8, device=packed.device)
    return (packed[..., None] >> shifts & (1 << width) - 1).flatten(1).double()


def expected(name, a, b):
    if name == "int4":
        a, b = ((fields(packed, 4) + 8) % 16 - 8 for packed in (a, b))
        return a @ b.T
    a, b = fields(a, 1), fields(b, 1)
    return a @ b.T if name == "and" else a @ (1 - b).T + (1 - a) @ b.T


def assert_exact(name, result, a, b):
    assert result.dtype == INT32
    Reference(expected(name, a, b)).assert_matches(result)


def check(name, a, b):
    result = FUNCTIONS[name](a, b)
    assert result.is_contiguous()
    assert_exact(name, result, a, b)


def test_every_pair_of_bytes(device, name):
    every = torch.arange(256, device=device).to(torch.uint8)[:, None]
    check(name, every, every)


@pytest.mark.parametrize(
    "shape",
    [
        (1, 1, 1),
        (1, 105, 107),
        (130, 1, 16),
        (17, 33, 40),
        (136, 264, 129),
        (512, 768, 512),
        (3, 5, 70001),
        (0, 5, 8),
        (5, 0, 8),
        (5, 6, 0),
    ],
    ids=str,
)
def test_shapes(device, name, shape):
    check(name, *map(place, operands(*shape, device)))


@pytest.mark.parametrize("placement", PLACEMENTS)
def test_views(device, name, placement):
    a, b = operands(70, 137, 83, device)
    for layout in LAYOUTS:
        check(name, place(a, layout[0], placement), place(b, layout[1], placement))


@pytest.mark.parametrize("strides", [(0, 1), (1, 0), (0, 0), (1, 1)], ids=str)
def test_expanded_and_overlapping_operands(device, name, strides):
    a, b = operands(70, 88, 48, device)
    check(name, a.as_strided(a.shape, strides), b)
    check(name, a, b.as_strided(b.shape, strides))


def test_bad_operands(device, name):
    a, b = operands(4, 6, 8, device)
    for message, arguments in {
        "a has dtype int8, expected uint8": (a.char(), b),
        "b has dtype float32, expected uint8": (a, b.float()),
        "a has shape .*expected 2 dimensions": (a[0], b),
        "b has shape .*expected 2 dimensions": (a, b[None]),
        "expected the same number of bytes": (a, b[:, 1:]),
        "b is on meta": (a, b.to("meta")),
        "a has shape .*limit": (a[:1].expand(1 << 31, -1), b),
        "b has layout": (a, b.to_sparse()),
    }.items():
        with pytest.raises(RuntimeError, match=message):
            FUNCTIONS[name](*arguments)
    with pytest.raises(RuntimeError, match="op is 'or', expected xor or and"):
        cutlass_ext.gemm_binary(a, b, op="or")
    check(name, a, b)


def test_opcheck(device, name):
    operators = torch.ops.cutlass_ext
    operator, keywords = (
        (operators.gemm_int4, {}) if name == "int4" else (operators.gemm_binary, {"op": name})
    )
    torch.library.opcheck(operator.default, tuple(operands(9, 10, 11, device)), keywords)


@pytest.mark.compile
@pytest.mark.usefixtures("fresh_compiler")
def test_compiled(device, name):
    compiled = torch.compile(lambda a, b: FUNCTIONS[name](a, b), fullgraph=True, dynamic=True)
    for shape in [(9, 10, 11), (33, 20, 64)]:
        a, b = operands(*shape, device)
        assert_exact(name, compiled(a, b), a, b)


@pytest.mark.cuda
def test_only_our_kernels_run(name):
    kernels = kernels_launched_by(FUNCTIONS[name], *operands(1024, 1024, 512, "cuda"))
    assert all("cutlass_ext" in kernel for kernel in kernels)


@pytest.mark.cuda
def test_a_graph_reads_its_inputs_when_replayed(name):
    a, b = operands(200, 136, 72, "cuda")
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = FUNCTIONS[name](a, b)
    a.random_()
    graph.replay()
    assert_exact(name, result, a, b)


@pytest.mark.cuda
@pytest.mark.large
@pytest.mark.parametrize(
    "shape", [(40001, 300, 16384), (600, 600, 1 << 20), (4, 1 << 25, 8)], ids=str
)
def test_large_problems_are_right_within_the_scratch_limit(name, shape):
    a, b = operands(*shape, "cuda")
    torch.cuda.reset_peak_memory_stats()
    result = FUNCTIONS[name](a, b)
    assert torch.cuda.max_memory_allocated() - torch.cuda.memory_allocated() <= 1 << 30
    rows, columns = (torch.linspace(0, n - 1, 9, dtype=torch.float64).long() for n in shape[:2])
    assert_exact(name, result[rows][:, columns], a[rows], b[columns])
