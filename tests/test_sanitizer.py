"""A few small launches of each kernel, for compute-sanitizer:

    PYTORCH_NO_CUDA_MEMORY_CACHING=1 compute-sanitizer --tool memcheck --error-exitcode 1 \
        python -m pytest tests/test_sanitizer.py

The other tools are racecheck, synccheck and initcheck. initcheck does not see what TMA stores, so
it needs `--check-api-memory-access no`, or it reports every copy of such a result to the CPU.

Data and references are made on the CPU, so that the tool spends its time on our kernels only.
Tensors have no guard bands here, so that a stray access leaves its allocation.
"""

import functools

import pytest
import torch

import cutlass_ext
from calls import FULL_EPILOGUE, random_call
from kernel_table import (
    BATCHED_KERNELS,
    BINARY_KERNELS,
    GATED_KERNELS,
    KERNELS,
    PHASING_KERNELS,
    SHALLOW_K,
    TRUNCATING_KERNELS,
    WIDE_K,
    WIDENING_KERNELS,
    binary_product,
    cheapest_of_each_store,
    depth_for,
    family_of,
    gated_plans,
    kinds_of,
    light_terms_of,
    needs_hopper,
    phased_plans,
    plans_of,
)
from operands import KINDS, moved
from quantized_layers import INPUT_DTYPES, SCHEMES, layer_kind_of, random_layer

pytestmark = pytest.mark.cuda

SPLITTABLE_K_BYTES = 1040


class Staged:
    """A call made on the CPU, and its copy on the GPU."""

    def __init__(self, kind, shape, **options):
        self.host = random_call(kind, "cpu", shape, placement="bare", **options)
        self.device = self.host.to("cuda")

    def new_out(self):
        return moved(self.host.new_out(placement="bare"), "cuda")

    @functools.cached_property
    def plans(self):
        return self.device.plans(self.new_out())

    def check(self, plan):
        self.host.assert_right(self.device.run_into(self.new_out(), plan).cpu(), plan)


@functools.cache
def unaligned_call(family, k):
    shape = (19, 21, WIDE_K + 1 if family == "int8wide" else k)
    kind = kinds_of(family)[-1]
    return Staged(kind, shape, layout="cr", epilogue=FULL_EPILOGUE, activation="gelu")


@pytest.mark.parametrize("kernel", KERNELS)
def test_unaligned_with_the_full_epilogue(kernel):
    call = unaligned_call(family_of(kernel), depth_for(kernel, 37))
    call.check(plans_of(kernel, call.plans)[0])


# At their K, the wide kernels would take the tool minutes for several tiles.
@pytest.mark.parametrize("kernel", [name for name in KERNELS if family_of(name) != "int8wide"])
@pytest.mark.parametrize("light", [False, True], ids=["plain", "light"])
def test_aligned_clustered_and_split(kernel, light):
    family = family_of(kernel)
    kind = kinds_of(family)[-1 if light else 0]
    tile_m, tile_n = plans_of(kernel, unaligned_call(family, depth_for(kernel, 37)).plans)[0][
        "tile"
    ]
    k = SHALLOW_K if kernel.startswith("shallow") else SPLITTABLE_K_BYTES // kind.a.itemsize
    if "_widening_" in kernel:
        tile_m, tile_n = tile_n, tile_m
    shape = tile_m + (8 if light else 16), tile_n + 16, depth_for(kernel, k)
    call = Staged(kind, shape, epilogue=light_terms_of(kind) if light else ())
    cheapest = {}
    for plan in plans_of(kernel, call.plans):
        cluster_m, cluster_n, cluster_k = plan["cluster"]
        if cluster_k > 1:
            cheapest.setdefault("reduced in a cluster", plan)
        elif plan["splits"] > 1:
            cheapest.setdefault("reduced through memory", plan)
        else:
            cheapest.setdefault("multicast" if cluster_m * cluster_n > 1 else "plain", plan)
    for plan in cheapest.values():
        call.check(plan)


@functools.cache
def odd_plain_call(family, k):
    return Staged(kinds_of(family)[0], (21, 277, k), layout="rr")


@pytest.mark.parametrize("kernel", [name for name in KERNELS if family_of(name) != "int8wide"])
def test_unaligned_plain_with_each_store(kernel):
    call = odd_plain_call(family_of(kernel), depth_for(kernel, 101))
    for plan in cheapest_of_each_store(plans_of(kernel, call.plans)):
        call.check(plan)


@pytest.mark.parametrize("kernel", PHASING_KERNELS)
@pytest.mark.parametrize("layout", ["rc", "cr"])
def test_misaligned_float32_in_place(kernel, layout):
    call = Staged(KINDS["f32"], (131, 17, 67), layout=layout)
    call.check(phased_plans(kernel, call.plans)[0])


@pytest.mark.parametrize("kernel", [name for name in KERNELS if "_splitting_" in name])
def test_splitting_with_less_than_a_stage_of_k(kernel):
    call = odd_plain_call("f32", 20)
    call.check(plans_of(kernel, call.plans)[0])


@needs_hopper
@pytest.mark.parametrize("name", ["bf16", "int8"])
def test_a_large_misaligned_operand_is_copied(name):
    call = Staged(KINDS[name], (1101, 8, 1001), layout="rr")
    call.check(next(plan for plan in call.plans if "a" in plan["repack"]))


@pytest.mark.parametrize("kernel", BATCHED_KERNELS)
@pytest.mark.parametrize(("layout", "shape"), [("rc", (9, 10, 24)), ("cr", (8, 11, 5))], ids=str)
def test_batched(kernel, layout, shape):
    call = Staged(KINDS[family_of(kernel)], shape, layout=layout, batches=((301,), (301,)))
    call.check(plans_of(kernel, call.plans)[0])


@pytest.mark.parametrize("kernel", GATED_KERNELS)
def test_gated(kernel):
    dtype = kinds_of(family_of(kernel))[0].a
    shapes = (300, 136), (300, 264), (136, 264)
    grad, input, weight = (torch.randn(shape).to(dtype).cuda() for shape in shapes)
    result, mask = torch.ops.cutlass_ext._linear_with_mask(input, weight, None, 0)
    index = gated_plans(kernel, (grad, mask, input))[0]["index"]
    through, _, _ = torch.ops.cutlass_ext._gated_gemm(grad, mask, input, True, dtype, index)
    assert torch.equal(through.cpu(), grad.cpu() * (result.cpu() > 0))


@pytest.mark.parametrize("kernel", WIDENING_KERNELS + TRUNCATING_KERNELS)
def test_4_bit_and_fp8_layers(kernel):
    scheme, dtype = layer_kind_of(kernel)
    layer = random_layer(scheme, "cpu", (20, 136, 400), dtype, placement="bare")
    on_gpu = layer.to("cuda")
    layer.assert_right(on_gpu.run(plans_of(kernel, on_gpu.plans())[0]).cpu())


@pytest.mark.parametrize("dtype", INPUT_DTYPES, ids=str)
@pytest.mark.parametrize("scheme", SCHEMES)
def test_the_passes_of_quantized_layers(scheme, dtype):
    layer = random_layer(scheme, "cpu", (5, 21, 37), dtype, placement="bare")
    layer.assert_right(layer.to("cuda").run().cpu())


@pytest.mark.parametrize("product", [cutlass_ext.gemm_int4, cutlass_ext.gemm_binary])
def test_packed_rows_of_an_odd_length(product):
    a, b = (torch.randint(256, (rows, 37), dtype=torch.uint8) for rows in (19, 21))
    assert torch.equal(product(a.cuda(), b.cuda()).cpu(), product(a, b))


@pytest.mark.parametrize("kernel", BINARY_KERNELS)
@pytest.mark.parametrize("columns", [136, 137])
def test_binary(kernel, columns):
    a, b = (torch.randint(256, (rows, 272), dtype=torch.uint8) for rows in (19, columns))
    plans, run = binary_product(a.cuda(), b.cuda(), "xor")
    expected = cutlass_ext.gemm_binary(a, b)
    for plan in cheapest_of_each_store(plans_of(kernel, plans)):
        assert torch.equal(run(plan).cpu(), expected)


@pytest.mark.parametrize("name", ["int8_scaled", "e4m3"])
def test_row_scales_are_not_read_past_a_ragged_last_tile(name):
    call = Staged(KINDS[name], (8352, 64, 64), epilogue=("scales",))
    call.check(call.plans[0])
