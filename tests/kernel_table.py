"""The kernels by name, and the plans that run each."""

import functools

import pytest
import torch

import cutlass_ext  # noqa: F401 (registers the operators)
from calls import numbered_plans
from operands import KINDS

_ALL_KERNELS = torch.ops.cutlass_ext._kernel_names() if torch.cuda.is_available() else []
GATED_KERNELS = [name for name in _ALL_KERNELS if "_gated_" in name]
BINARY_KERNELS = [name for name in _ALL_KERNELS if "_binary_" in name]
BATCHED_KERNELS = [name for name in _ALL_KERNELS if name.startswith("batched")]
TRUNCATING_KERNELS = [name for name in _ALL_KERNELS if "_truncating_" in name]
WIDENING_KERNELS = [name for name in _ALL_KERNELS if "_widening_" in name]
PHASING_KERNELS = [name for name in _ALL_KERNELS if name.startswith("hopper_f32_")]
# Those that take any call of `gemm`.
KERNELS = [
    name
    for name in _ALL_KERNELS
    if name not in GATED_KERNELS + BINARY_KERNELS + BATCHED_KERNELS + TRUNCATING_KERNELS
]


def _running_architecture():
    """From the card and the build, so that a kernel missing from the table fails its tests."""
    major, minor = torch.cuda.get_device_capability()
    return max(
        each for each in torch.ops.cutlass_ext._architectures() if each <= 10 * major + minor
    )


_IS_HOPPER = bool(KERNELS) and torch.cuda.get_device_capability() == (9, 0)
_ARCHITECTURE = _running_architecture() if KERNELS else 0
needs_hopper = pytest.mark.skipif(
    not _IS_HOPPER or _ARCHITECTURE != 90, reason="needs the Hopper kernels"
)
HAS_TF32 = _ARCHITECTURE >= 80

# The longest K that the shallow kernels take.
SHALLOW_K = 128

# The smallest K at which a sum of int8 products can overflow int32.
WIDE_K = 1 << 17

_KINDS_OF_FAMILY = {
    "int8": ("int8", "int8_scaled"),
    "int8wide": ("int8_scaled",),
    "fp8": ("e4m3", "e5m2", "e4m3_e5m2", "e5m2_e4m3"),
}


def family_of(kernel):
    """The operands' types."""
    return kernel.split("_")[1] + ("_int8" if "_widening_" in kernel else "")


def depth_for(kernel, k):
    """A K like the given one that the kernel takes."""
    if kernel.startswith("shallow"):
        return (k - 1) % SHALLOW_K + 1
    if kernel.startswith("streaming"):
        return -(-k // 16) * 16
    return k + 128 if "_widening_" in kernel and k < 128 else k


def kinds_of(family):
    return [KINDS[name] for name in _KINDS_OF_FAMILY.get(family, (family,))]


def light_terms_of(kind):
    return ("bias", "scales") if kind.a.itemsize == 1 else ("bias",)


def plans_of(kernel, plans):
    own = [plan for plan in plans if plan["kernel"] == kernel]
    assert own, f"{kernel} is not a candidate"
    return own


def phased_plans(kernel, plans):
    """Those that copy as little as the kernel can: only a splitting one reads `b` in place."""
    copies = set() if "_splitting_" in kernel else {"b"}
    return plans_of(
        kernel, [plan for plan in plans if not plan["transposed"] and set(plan["repack"]) == copies]
    )


def binary_product(a, b, op):
    """Its plans, and a function that runs one of them."""
    run = functools.partial(torch.ops.cutlass_ext._binary_with_plan, a, b, op)
    return numbered_plans(run(0)[0]), lambda plan: run(plan["index"])[1]


def gated_plans(kernel, tensors):
    return plans_of(kernel, numbered_plans(torch.ops.cutlass_ext._gated_plans(*tensors)))


def cheapest_of_each_store(plans):
    return {(plan["store"], plan["overlap"]): plan for plan in reversed(plans)}.values()


def variants(plans):
    """For each orientation, cluster, store and copy: no splits, the fewest and the most."""
    groups = {}
    for plan in plans:
        key = plan["transposed"], *plan["cluster"], plan["store"], plan["overlap"]
        key += tuple(plan["repack"])
        groups.setdefault(key, {}).setdefault(plan["splits"], plan)
    return [
        by_splits[splits]
        for by_splits in groups.values()
        for splits in sorted({*sorted(by_splits)[:2], max(by_splits)})
    ]
