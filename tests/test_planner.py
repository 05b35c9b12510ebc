"""What `explain` reports. The cost model itself is tested on the host, in C++."""

import pytest
import torch

import cutlass_ext
from calls import random_call
from kernel_table import HAS_TF32, family_of, needs_hopper
from operands import KINDS, LAYOUTS, for_kinds

pytestmark = pytest.mark.cuda


@for_kinds("f16", "bf16", "f32", "int8", devices=["cuda"])
def test_explain_gives_the_plan_that_runs(device, kind):
    call = random_call(kind, device, (300, 520, 2000), epilogue=("bias",), activation="relu")
    result = call.run()
    plans = call.plans(result)
    assert cutlass_ext.explain(**call.arguments) | {"index": 0} == plans[0]
    assert family_of(plans[0]["kernel"]) == ("f32" if kind.tf32 and not HAS_TF32 else kind.name)
    assert torch.equal(call.run_into(torch.empty_like(result), plans[0]), result)
    estimates = [plan["estimated_us"] for plan in plans]
    assert estimates == sorted(estimates)


@needs_hopper
@pytest.mark.parametrize("layout", LAYOUTS)
def test_only_an_unaligned_16_bit_operand_is_repacked(layout):
    call = random_call(KINDS["bf16"], "cuda", (2048, 2048, 2048), layout=layout)
    unaligned = random_call(KINDS["bf16"], "cuda", (2048,) * 3, layout=layout, placement="offset")
    assert not cutlass_ext.explain(call.a, call.b)["repack"]
    assert set(cutlass_ext.explain(call.a, unaligned.b)["repack"]) == {"b"}


@pytest.mark.parametrize("name", ["bf16", "f32"])
@pytest.mark.parametrize("shape", [(128, 768, 4096), (1024, 768, 64), (96, 1536, 2048)], ids=str)
def test_a_remembered_plan_is_not_used_for_another_epilogue(name, shape):
    call = random_call(KINDS[name], "cuda", shape, epilogue=("c",))
    for variant in (call, call.but(beta=0), call.but(beta=0, alpha=3)):
        result = variant.run()
        planned = variant.run_into(torch.empty_like(result), variant.plans(result)[0])
        assert torch.equal(result, planned)
