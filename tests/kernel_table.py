"""The kernels by name, and the plans that run each."""

import json

import pytest
import torch

import cutlass_ext  # noqa: F401 (registers the operators)
from operands import KINDS

_ALL_KERNELS = torch.ops.cutlass_ext._kernel_names() if torch.cuda.is_available() else []
GATED_KERNELS = [name for name in _ALL_KERNELS if "_gated_" in name]
BINARY_KERNELS = [name for name in _ALL_KERNELS if "_binary_" in name]
KERNELS = [name for name in _ALL_KERNELS if name not in GATED_KERNELS + BINARY_KERNELS]

needs_hopper = pytest.mark.skipif(not GATED_KERNELS, reason="needs the Hopper kernels")
HAS_TF32 = any("_tf32_" in name for name in KERNELS)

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
    """The word of a kernel's name that gives its operands' type."""
    return kernel.split("_")[1]


def kinds_of(family):
    return [KINDS[name] for name in _KINDS_OF_FAMILY.get(family, (family,))]


def plans_of(kernel, plans):
    own = [plan for plan in plans if plan["kernel"] == kernel]
    assert own, f"{kernel} is not a candidate"
    return own


def gated_plans(kernel, tensors):
    plans = [
        {**json.loads(plan), "index": i}
        for i, plan in enumerate(torch.ops.cutlass_ext._gated_plans(*tensors))
    ]
    return plans_of(kernel, plans)


def variants(plans):
    """For each orientation, cluster and store: no splits, the fewest and the most."""
    groups = {}
    for plan in plans:
        key = plan["transposed"], *plan["cluster"], plan["store"], plan["overlap"]
        groups.setdefault(key, {}).setdefault(plan["splits"], plan)
    return [
        by_splits[splits]
        for by_splits in groups.values()
        for splits in sorted({*sorted(by_splits)[:2], max(by_splits)})
    ]
