"""The example that trains an MLP."""

import re
import sys

import pytest
import torch
from examples import train_mlp

from profiling import kernels_launched_by

# How the matrix products of cuBLAS, CUTLASS and Triton are named.
FOREIGN_PRODUCT = re.compile("gemm|gemv|nvjet|xmma|cublas|cutlass|triton|splitk", re.IGNORECASE)


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 2e-3), (torch.bfloat16, 3e-2)])
def test_the_loss_falls_as_in_plain_pytorch(device, dtype, tolerance):
    batch_size, width = (1024, 1024) if device == "cuda" else (64, 256)
    ours, plain = train_mlp.train(40, batch_size, width, dtype, device)
    assert ours.losses[-1] < 0.9 * ours.losses[0]
    # Training amplifies rounding differences, so the curves are compared on their own scale.
    assert ours.losses == pytest.approx(plain.losses, abs=tolerance * plain.losses[0])


def test_prints_losses_and_step_times(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["train_mlp.py", "--steps=3", "--batch-size=8", "--width=16"])
    train_mlp.main()
    printed = capsys.readouterr().out
    assert printed.count("loss") == 3
    assert "ms per step" in printed
    assert ("CPU" in printed) != torch.cuda.is_available()


@pytest.mark.cuda
def test_only_our_kernels_do_the_products():
    for dtype in (torch.float32, torch.bfloat16):
        trainer = train_mlp.Trainer(train_mlp.build_models(1024, "cuda")[0], dtype)
        kernels = kernels_launched_by(trainer.step, *train_mlp.make_batches(1024, 1024, "cuda")[0])
        others = [name for name in kernels if "cutlass_ext" not in name]
        # Three products a layer, less the gradient of the data.
        assert len(kernels) - len(others) >= 3 * (train_mlp.HIDDEN_LAYERS + 1) - 1
        assert not list(filter(FOREIGN_PRODUCT.search, others))
