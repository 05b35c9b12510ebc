"""Trains an MLP of fused linear + ReLU layers beside the same model in plain PyTorch."""

import argparse
import statistics
import time
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

import cutlass_ext

HIDDEN_LAYERS = 3
CLASSES = 32
BATCHES = 8


def build_models(width: int, device: str) -> tuple[nn.Module, nn.Module]:
    """Our model and PyTorch's, with equal weights."""
    ours = nn.Sequential(
        *(cutlass_ext.nn.LinearReLU(width, width) for _ in range(HIDDEN_LAYERS)),
        cutlass_ext.nn.Linear(width, CLASSES),
    )
    plain = nn.Sequential(
        *(nn.Sequential(nn.Linear(width, width), nn.ReLU()) for _ in range(HIDDEN_LAYERS)),
        nn.Linear(width, CLASSES),
    )
    plain.load_state_dict(dict(zip(plain.state_dict(), ours.state_dict().values(), strict=True)))
    return ours.to(device), plain.to(device)


def make_batches(size: int, width: int, device: str) -> list[tuple[Tensor, Tensor]]:
    """Points scattered widely around a centre for each class."""
    centres = torch.randn(CLASSES, width, device=device) * 4 / width**0.5
    labels = torch.randint(CLASSES, (BATCHES, size), device=device)
    return [(centres[row] + torch.randn(size, width, device=device), row) for row in labels]


class Trainer:
    """Trains in float32, or under autocast to a 16-bit `dtype`."""

    def __init__(self, model: nn.Module, dtype: torch.dtype) -> None:
        self.model = model
        self.dtype = dtype
        self.optimizer = torch.optim.AdamW(model.parameters(), lr=5e-4, fused=True)
        self.losses: list[float] = []
        self.step_seconds: list[float] = []

    def step(self, inputs: Tensor, labels: Tensor) -> None:
        start = time.perf_counter()
        with torch.autocast(inputs.device.type, self.dtype, enabled=self.dtype != torch.float32):
            loss = F.cross_entropy(self.model(inputs), labels)
        self.optimizer.zero_grad()
        torch.autograd.backward(loss)
        self.optimizer.step()
        self.losses.append(loss.item())  # Waits for the whole step.
        self.step_seconds.append(time.perf_counter() - start)


def train(
    steps: int, batch_size: int, width: int, dtype: torch.dtype, device: str
) -> Sequence[Trainer]:
    """Ours and PyTorch's take turns, so that both see the same data and the same clocks."""
    torch.manual_seed(0)
    trainers = [Trainer(model, dtype) for model in build_models(width, device)]
    batches = make_batches(batch_size, width, device)
    for step in range(steps):
        for trainer in trainers:
            trainer.step(*batches[step % BATCHES])
    return trainers


def main() -> None:
    on_gpu = torch.cuda.is_available()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=50)
    parser.add_argument("--batch-size", type=int, default=8192 if on_gpu else 256)
    parser.add_argument("--width", type=int, default=2048 if on_gpu else 256)
    parser.add_argument("--dtype", choices=("float32", "bfloat16"), default="float32")
    options = parser.parse_args()

    if on_gpu:
        print(f"Training on {torch.cuda.get_device_name()} in {options.dtype}.")
    else:
        print("No GPU found: training on the CPU, where the operators run through ATen.")
    dtype, device = getattr(torch, options.dtype), "cuda" if on_gpu else "cpu"
    ours, plain = train(options.steps, options.batch_size, options.width, dtype, device)

    print(f"{'':14}{'cutlass_ext':>12}{'PyTorch':>12}")
    for step in sorted({*range(0, options.steps, max(1, options.steps // 10)), options.steps - 1}):
        print(f"loss, step {step:3}{ours.losses[step]:12.4f}{plain.losses[step]:12.4f}")
    ours_ms, plain_ms = (1000 * statistics.median(each.step_seconds) for each in (ours, plain))
    print(f"{'ms per step':14}{ours_ms:12.2f}{plain_ms:12.2f}   ({plain_ms / ours_ms:.2f}x)")


if __name__ == "__main__":
    main()
