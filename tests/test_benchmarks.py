"""The parts of the benchmarks that decide what is compared and whether it is right."""

import random
from dataclasses import replace

import pytest
import torch
from benchmarks.cases import REGIMES, Case
from benchmarks.workloads import workload_of

from cutlass_ext._measuring.inputs import InputPool, Operand
from cutlass_ext.timing import Method


@pytest.mark.parametrize("name", REGIMES)
def test_random_cases_depend_only_on_the_seed(name):
    def draw(seed):
        rng = random.Random(seed)
        return [REGIMES[name].draw(rng) for _ in range(50)]

    assert draw(1) == draw(1) != draw(2)
    assert all(min(case.m, case.n, case.k) >= 1 for case in draw(1))


def test_input_sets_have_their_layout_and_do_not_overlap():
    operands = [Operand((2, 3, 5), torch.float32), Operand((2, 5, 7), torch.float32, True)]
    tensors = [tensor for inputs in InputPool("cpu").carve(operands, 3) for tensor in inputs]
    assert [tensor.stride() for tensor in tensors] == [(15, 5, 1), (35, 1, 5)] * 3
    for index, tensor in enumerate(tensors):
        tensor.fill_(index)
    assert all((tensor == index).all() for index, tensor in enumerate(tensors))


@pytest.mark.parametrize("name", REGIMES)
def test_the_check_accepts_our_result_and_refuses_another(device, name):
    workload = workload_of(replace(REGIMES[name].draw(random.Random(0)), m=48, n=32, k=64))
    if workload.case.batch:
        workload = workload_of(replace(workload.case, batch=3))
    inputs, others = workload.input_sets(InputPool(device), 2)
    is_right = workload.checker(inputs)
    for interface in set(workload.interfaces) - {"compiled"}:
        assert is_right(workload.ours(interface)(*inputs))
    assert not is_right(workload.ours("operator")(*others))


@pytest.mark.parametrize("name", ["int4", "binary"])
def test_unpacking_peers_are_exact(device, name):
    workload = workload_of(REGIMES[name].case((48, 32, 64), "int8", "rc"))
    (inputs,) = workload.input_sets(InputPool(device), 1)
    assert workload.checker(inputs)(workload.peers()["eager"](*inputs))


@pytest.mark.parametrize(
    ("name", "peer_sets"), [("w8a16", 4), ("w4a16", 3), ("w8a8", 4), ("fp8-layer", 4)]
)
def test_a_quantised_layers_peer_has_as_many_bytes_and_the_same_result(device, name, peer_sets):
    workload = workload_of(REGIMES[name].case((5, 40, 500), "bf16", "rc"))
    input_sets = workload.input_sets(InputPool(device), 8)
    *others, last = workload.peer_input_sets(input_sets)
    (peer,) = workload.peers().values()
    is_right = workload.checker(input_sets[-1])
    assert len(others) + 1 == peer_sets
    assert is_right(peer(*last)) and not is_right(peer(*others[-1]))
    assert 0.5 < peer(*last).std() < 2


def test_int8_fallbacks_are_exact(device):
    workload = workload_of(Case(3, 5, 7, dtype="int8", layout="cr"))
    (inputs,) = workload.input_sets(InputPool(device), 1)
    for peer in workload.fallback_peers().values():
        assert workload.checker(inputs)(peer(*inputs))


def test_contenders_take_turns_to_go_first():
    assert "".join(Method(rounds=2).turns("abc")) == "abc" + "bca" + "cab"
