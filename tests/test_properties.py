"""Random calls of every operator are right in each element, and write nothing else.

For a long run on a GPU: pytest tests/test_properties.py -m cuda --seeds=0:20000 -n 12
"""

from contextlib import contextmanager

import pytest
import torch

from operands import assert_guards_intact, stray_writes
from random_cases import run_case

# A test waits for the GPU once, since that is slow where processes take turns on it.
CASES_PER_TEST = 25


def pytest_generate_tests(metafunc):
    seeds = range(*map(int, metafunc.config.getoption("seeds").split(":")))
    groups = [seeds[i : i + CASES_PER_TEST] for i in range(0, len(seeds), CASES_PER_TEST)]
    metafunc.parametrize("seeds", groups, ids=lambda group: f"{group.start}:{group.stop}")


@contextmanager
def reproducible(seed, device):
    try:
        yield
    except (Exception, pytest.fail.Exception) as error:
        command = f"pytest tests/test_properties.py -k {device} --seeds={seed}:{seed + 1}"
        raise AssertionError(f"{command}\n{error}") from error


def is_faulty(outcome):
    assert outcome.result.dtype == outcome.dtype
    is_wrong = outcome.reference.mismatches(outcome.result).any()
    return is_wrong | stray_writes(outcome.result).any() if outcome.is_guarded else is_wrong


def test_random_calls(device, seeds):
    outcomes, faults = {}, []
    for seed in seeds:
        with reproducible(seed, device):
            outcomes[seed] = run_case(seed, device)
            faults.append(is_faulty(outcomes[seed]))
    failed = [
        seed for seed, fault in zip(seeds, torch.stack(faults).tolist(), strict=True) if fault
    ]
    for seed in failed:
        print("Failed seeds:", failed)
        outcome = outcomes[seed]
        with reproducible(seed, device):
            outcome.reference.assert_matches(outcome.result, outcome.describe)
            assert_guards_intact(outcome.result, outcome.describe)
    assert not failed
