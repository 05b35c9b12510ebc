"""The parts of the benchmarks that decide what is compared and whether it is right."""

import json
import random
from dataclasses import replace
from xml.etree import ElementTree

import pytest
import torch
from benchmarks import chart, nvidia_cutlass, report
from benchmarks.cases import REGIMES, Case
from benchmarks.measure import Duel, Measurement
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


def test_the_autotuned_peer_has_valid_options_and_the_right_result(monkeypatch):
    def check_options(function, *, options, **_):
        assert options.keys() <= set(torch._inductor.list_options())
        return function  # Tuning would take most of a minute.

    monkeypatch.setattr(torch, "compile", check_options)
    workload = workload_of(REGIMES["linear-relu-train"].case((48, 32, 64), "bf16", "rc"))
    (inputs,) = workload.input_sets(InputPool("cpu"), 1)
    assert workload.checker(inputs)(workload.autotuned_peer()(*inputs))


def test_the_cutlass_peer_takes_only_what_it_was_built_for():
    case = Case(64, 64, 64, dtype="int8")
    assert nvidia_cutlass.configurations(case)
    for change in ({"layout": "rr"}, {"batch": 2}, {"dtype": "f32"}, {"k": 72}):
        assert not nvidia_cutlass.configurations(replace(case, **change))


def measured(regime, m, ratio, **optional_ratios):
    duels = {name: Duel("any", value, value) for name, value in optional_ratios.items()}
    return Measurement(regime, Case(m, 8, 8), {}, True, 1, "mm", ratio, None, duels)


def test_optional_peers_have_their_own_columns_and_leave_the_verdict_alone():
    table = report.summary_table(
        [measured("large", 1, 2, cutlass=0.5), measured("large", 2, 8), measured("mid", 1, 3)]
    )
    heading, large, mid = table.splitlines()
    assert "cutlass" in heading and "inductor" not in heading
    assert " ".join(large.split()).startswith("large 2 4.00 0.50 ( 1) 1.00 met")
    assert mid.split()[:4] == ["mid", "1", "3.00", "-"]


@pytest.fixture
def results(tmp_path, monkeypatch):
    """Makes what `--json` would write."""

    def written(*measurements, random=None, gpu="A <GPU>"):
        monkeypatch.setattr(report, "environment", lambda: {"gpu": gpu, "torch": "2"})
        path = tmp_path / "results.json"
        report.write_json(path, {"interface": "operator", "random": random}, measurements)
        return json.loads(path.read_text())

    return written


def test_the_chart_shows_the_means_and_the_worst_of_the_latest_results(results):
    assert chart.TITLES.keys() == REGIMES.keys()
    svg = chart.chart(
        [
            results(measured("mid", 1, 0.1), measured("mid", 2, 8)),
            results(measured("mid", 1, 2)),
            results(measured("mid", 1, 0.6), measured("mid", 3, 15), random=2),
        ]
    )
    texts = [element.text for element in ElementTree.fromstring(svg) if element.text]
    assert texts[-4:] == [chart.TITLES["mid"], "4.00", "3.00", "0.60"]


def test_the_chart_names_only_the_kinds_of_case_that_it_shows(results):
    svg = chart.chart([results(measured("mid", 1, 2), random=1)])
    assert "Random" in svg
    assert "fixed" not in svg.lower()


def test_the_chart_refuses_wrong_results_and_a_mix_of_gpus(results):
    right = measured("mid", 1, 2)
    with pytest.raises(ValueError, match="wrong"):
        chart.chart([results(replace(right, correct=False))])
    with pytest.raises(ValueError, match="different GPUs"):
        chart.chart([results(right), results(right, gpu="Another")])
