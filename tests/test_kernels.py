"""Every kernel of the table, forced by name through each variant of its plans."""

import functools
import math
import random
from dataclasses import dataclass, replace

import pytest
import torch

from calls import FULL_EPILOGUE, random_call
from kernel_table import (
    KERNELS,
    WIDE_K,
    depth_for,
    family_of,
    kinds_of,
    light_terms_of,
    needs_hopper,
    plans_of,
    variants,
)
from operands import LAYOUTS, moved

pytestmark = pytest.mark.cuda

# An odd number of the largest tiles each way, with a ragged last one, and enough K to split.
RAGGED = (549, 603, 1100)
# The same with rows that TMA can store, which the light epilogue needs.
RAGGED_ALIGNED = (549, 592, 1100)
# Over two waves of the largest tiles, then a partial one.
MANY_TILES = (2500, 3704)
SAMPLED_VARIANTS = 3


@dataclass(frozen=True)
class Scenario:
    kind: object
    shape: tuple[int, int, int] = RAGGED
    layout: str = "rc"
    placement: str = "padded"
    out_order: str = "r"
    out_placement: str = "padded"
    batches: tuple = ((), ())
    epilogue: tuple = ()
    activation: str = "none"
    out_dtype: torch.dtype | None = None
    extreme_values: bool = False
    in_place: bool = False
    every_variant: bool = False


def scenarios_of(family):
    kind, *other_kinds = kinds = kinds_of(family)
    plain = Scenario(kind)
    fused = replace(plain, epilogue=FULL_EPILOGUE, activation="relu")
    unaligned = replace(fused, placement="unaligned", out_placement="unaligned")
    light = Scenario(kinds[-1], RAGGED_ALIGNED, epilogue=light_terms_of(kind), activation="relu")
    if family == "int8wide":
        wide = {"shape": (270, 263, WIDE_K + 200), "extreme_values": True}
        return {"rc": replace(plain, **wide), "unaligned": replace(unaligned, layout="cr", **wide)}

    scenarios = {layout: replace(plain, layout=layout) for layout in LAYOUTS} | {
        "every_variant": replace(fused, every_variant=True),
        "whole_tiles": replace(plain, shape=(512, 512, 512), placement="packed"),
        "one_element": replace(fused, shape=(1, 1, 1)),
        "tiny": replace(unaligned, shape=(3, 5, 7), layout="rr"),
        "deep": replace(fused, shape=(70, 50, 8300)),
        "unaligned_rc": unaligned,
        "unaligned_cr": replace(unaligned, layout="cr", out_order="c"),
        "unaligned_out": replace(plain, out_placement="unaligned"),
        "column_major_out": replace(fused, layout="rr", out_order="c"),
        "strided": replace(fused, placement="strided", out_placement="strided"),
        "in_place": replace(fused, in_place=True),
        "broadcast_batches": replace(fused, shape=(270, 264, 600), batches=((2, 1), (3,))),
        "many_batches": replace(plain, shape=(20, 24, 40), layout="cr", batches=((700,), (700,))),
        "many_tiles": replace(plain, shape=(*MANY_TILES, 1100)),
        "many_short_tiles": replace(fused, shape=(*MANY_TILES, 72), layout="rr"),
        "extreme_values": replace(plain, extreme_values=True),
        "light_extreme_values": replace(light, extreme_values=True),
        "light_batches": replace(light, shape=(70, 80, 90), batches=((2, 3), (2, 3))),
        "light_every_variant": replace(light, shape=(269, 208, 1100), every_variant=True),
        "light_few_rows": replace(light, shape=(5, 208, 2100), every_variant=True),
        "light_many_tiles": replace(light, shape=(*MANY_TILES, 1100)),
        "shallow_rc": replace(plain, shape=(*MANY_TILES, 24)),
        "whole_steps_rc": replace(plain, shape=(*MANY_TILES, 32)),
        "whole_steps_cr": replace(plain, shape=(*MANY_TILES, 48), layout="cr"),
        "one_step": replace(plain, shape=(549, 600, 32 // kind.a.itemsize), layout="rr"),
        "three_steps": replace(plain, shape=(549, 600, 96 // kind.a.itemsize), layout="cc"),
        "shallow_cr": replace(plain, shape=(*MANY_TILES, 21), layout="cr"),
        "few_columns": replace(unaligned, shape=(301, 3, 9001), layout="cc"),
        "dot": replace(fused, shape=(1, 1, 70001)),
        "light_unaligned": replace(
            light, shape=RAGGED, placement="unaligned", out_placement="unaligned"
        ),
        "dense_rows": replace(
            light, shape=(137, 13, 70), out_placement="packed", every_variant=True
        ),
        "overlap_fits_exactly": replace(
            light, shape=(140, 496, 40), out_placement="unaligned", every_variant=True
        ),
        "light_narrow_rows": replace(light, shape=(37, 5, 70), out_placement="unaligned"),
        "odd_result_pitch": replace(
            plain, shape=(270, 1031, 11), placement="packed", out_placement="packed"
        ),
        "unaligned_rr": replace(plain, layout="rr", placement="unaligned"),
        "unaligned_cc": replace(plain, layout="cc", placement="unaligned"),
        "large_unaligned": replace(plain, shape=(1101, 40, 1001), placement="unaligned"),
        "pairs": replace(fused, shape=(70, 82, 90), out_placement="packed"),
    }
    for other in other_kinds:
        scenarios[other.name] = replace(plain, kind=other)
    # The last kind of a family takes scales, and so has every result type and activation.
    results, activations = kinds[-1].results, kinds[-1].activations
    for index, activation in enumerate(activations):
        out_dtype = results[(index + 1) % len(results)]
        scenarios[f"{activation}_{out_dtype}".replace("torch.", "")] = replace(
            fused, kind=kinds[-1], shape=(270, 264, 600), activation=activation, out_dtype=out_dtype
        )
    for out_dtype in results:
        scenarios[f"light_{out_dtype}".replace("torch.", "")] = replace(light, out_dtype=out_dtype)
        scenarios[f"streamed_{out_dtype}".replace("torch.", "")] = replace(
            light,
            shape=(70, 603, 90),
            out_dtype=out_dtype,
            out_placement="packed",
            every_variant=True,
        )
    if kind.is_integer:
        scenarios["saturated"] = replace(fused, out_dtype=torch.int8)
    return scenarios


def fitted(scenario, kernel):
    m, n, k = scenario.shape
    return replace(scenario, shape=(m, n, depth_for(kernel, k)))


def insert_extreme_values(a, b):
    if a.dtype == torch.int8:
        a[-1], b[:, -1] = -128, -128
    elif b.dtype == torch.int8:
        a[5, 3], a[-1, -1], b[:, 300] = math.inf, math.nan, -128
    elif a.dtype.itemsize > 1:
        a[5, 3], a[-1, -1], b[-40, 300] = math.inf, math.nan, -math.inf
    else:
        a[5].fill_(448.0)
        b[:, 300].fill_(math.nan)


@functools.lru_cache(maxsize=1)  # Consecutive tests differ only in their kernel.
def prepared(scenario):
    torch.manual_seed(0)
    call = random_call(
        scenario.kind,
        "cuda",
        scenario.shape,
        layout=scenario.layout,
        placement=scenario.placement,
        batches=scenario.batches,
        epilogue=scenario.epilogue,
        activation=scenario.activation,
        out_dtype=scenario.out_dtype,
        c_order=scenario.out_order,
    )
    if scenario.extreme_values:
        insert_extreme_values(call.a, call.b)
    return call, call.plans(call.new_out(scenario.out_order, scenario.out_placement))


def run(call, scenario, plan):
    if scenario.in_place:
        out = moved(call.c, "cuda")
        return call.but(c=out).run_into(out, plan)
    return call.run_into(call.new_out(scenario.out_order, scenario.out_placement), plan)


@pytest.mark.parametrize(
    ("kernel", "scenario"),
    [
        pytest.param(kernel, scenario, id=f"{kernel}-{name}")
        for family in dict.fromkeys(map(family_of, KERNELS))
        for name, general in scenarios_of(family).items()
        for kernel in sorted(KERNELS, key=lambda kernel: depth_for(kernel, general.shape[2]))
        if family_of(kernel) == family
        for scenario in [fitted(general, kernel)]
    ],
)
def test_kernel(kernel, scenario):
    call, plans = prepared(scenario)
    cheapest, *others = variants(plans_of(kernel, plans))
    if not scenario.every_variant:
        sample = random.Random(f"{kernel} {scenario}").sample
        others = sample(others, min(len(others), SAMPLED_VARIANTS))
    for plan in (cheapest, *others):
        out = run(call, scenario, plan)
        call.assert_right_in_guards(out, plan)
        # Only a reduction could depend on the order in which blocks finish.
        is_reduced = plan["splits"] > 1 or plan["cluster"][2] > 1
        if is_reduced and not scenario.extreme_values:
            assert torch.equal(run(call, scenario, plan), out), f"not repeatable: {plan}"


def test_every_type_has_kernels_with_distinct_names():
    assert len(set(KERNELS)) == len(KERNELS)
    families = {"f16", "bf16", "f32", "int8", "int8wide", "fp8", "f64", "f16_int8", "bf16_int8"}
    assert families <= set(map(family_of, KERNELS))


@needs_hopper
def test_the_scenarios_reach_every_kind_of_plan():
    reached = variants(prepared(scenarios_of("bf16")["rc"])[1])
    assert any(plan["transposed"] for plan in reached)
    assert any(plan["splits"] > 1 for plan in reached)
    assert {max(plan["cluster"][:2]) for plan in reached} == {1, 2, 4}
