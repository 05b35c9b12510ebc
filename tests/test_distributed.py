"""Two real processes on loopback, against one."""

import json
import os
import re
import subprocess
import sys

import pytest
import torch
from examples import train_distributed

import distributed_checks
from distributed_checks import CHECKS, RANKS

ON_LOOPBACK = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "NCCL_SOCKET_IFNAME": "lo"}
TIMEOUT_SECONDS = 300


@pytest.fixture(scope="module", params=["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def errors_of_ranks(request, tmp_path_factory):
    """One pair of processes runs every check, since starting them takes longest."""
    device, directory = request.param, tmp_path_factory.mktemp("ranks")
    if device == "cuda" and torch.cuda.device_count() < RANKS:
        pytest.skip("needs a GPU for each rank")
    command = [sys.executable, distributed_checks.__file__]
    processes = [
        subprocess.Popen([*command, str(rank), device, directory], env=ON_LOOPBACK)
        for rank in range(RANKS)
    ]
    try:
        assert [process.wait(TIMEOUT_SECONDS) for process in processes] == [0] * RANKS
    finally:
        for process in processes:
            process.kill()
    return [json.loads((directory / f"{rank}.json").read_text()) for rank in range(RANKS)]


@pytest.mark.parametrize("name", [check.__name__ for check in CHECKS])
def test_two_ranks(errors_of_ranks, name):
    for errors in errors_of_ranks:
        assert not errors[name], errors[name]


def test_the_example_trains_under_torchrun():
    torchrun = [sys.executable, "-m", "torch.distributed.run", f"--nproc-per-node={RANKS}"]
    rendezvous = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    printed = subprocess.check_output(
        [*torchrun, *rendezvous, train_distributed.__file__, "--strategy=fsdp", "--width=64"],
        env=ON_LOOPBACK,
        text=True,
        timeout=TIMEOUT_SECONDS,
    )
    losses = [float(loss) for loss in re.findall(r"loss (\S+)", printed)]
    assert len(losses) == 20
    assert losses[-1] < 0.7 * losses[0]
