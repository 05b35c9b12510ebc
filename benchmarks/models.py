"""Times one forward and backward step of whole models, beside the same model without us.

`convert` is compared with eager PyTorch, and `backend` with the stock torch.compile.
"""

import argparse
import copy
import json
import sys
from dataclasses import asdict, dataclass
from pathlib import Path

import torch
import transformers
from torch import Tensor, nn

import cutlass_ext
from cutlass_ext.timing import Method, compare_steps


@dataclass(frozen=True)
class Row:
    architecture: str
    dtype: torch.dtype
    batch: tuple[int, int]
    targets: dict[str, float]  # By route.


ROWS = {
    "bert-float32": Row(
        "BertForMaskedLM", torch.float32, (32, 256), {"convert": 1.5, "backend": 1.5}
    ),
    "bert-bfloat16": Row("BertForMaskedLM", torch.bfloat16, (32, 256), {"backend": 1.02}),
    "gpt2-bfloat16": Row(
        "GPT2LMHeadModel", torch.bfloat16, (8, 1024), {"convert": 1.25, "backend": 1.02}
    ),
}
ROUTES = ("convert", "backend")
SIDES = ("ours", "peer")
TINY_BATCH = (2, 16)
TINY_SIZES = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
# For the distance between the two sides' gradients, relative to the peer's norm.
TOLERANCES = {torch.float32: 1e-3, torch.bfloat16: 5e-2}


@dataclass(frozen=True)
class Result:
    row: str
    route: str
    ours_ms: float
    peer_ms: float
    ratio: float
    target: float
    gradient_error: float
    correct: bool

    def __str__(self) -> str:
        verdict = "WRONG" if not self.correct else "met" if self.ratio >= self.target else "missed"
        return (
            f"{self.row:14} {self.route:8} ours {self.ours_ms:7.2f} ms, "
            f"peer {self.peer_ms:7.2f} ms, {self.ratio:4.2f}x, target {self.target:4.2f} "
            f"{verdict}, gradients differ by {self.gradient_error:.1e}"
        )


class Step:
    """One side's copy of a model. Calling it runs forward and backward, with dropout."""

    def __init__(self, model: nn.Module, tokens: Tensor, route: str, side: str) -> None:
        self.model, self.tokens = copy.deepcopy(model), tokens
        if route == "backend":
            self.model.compile(backend="cutlass_ext" if side == "ours" else "inductor")
        elif side == "ours":
            cutlass_ext.convert(self.model)

    def __call__(self) -> None:
        self.model.zero_grad()
        self.model(self.tokens, labels=self.tokens).loss.backward()

    def gradient(self) -> Tensor:
        torch.manual_seed(1)  # Both sides drop the same elements.
        self()
        gradients = [each.grad for each in self.model.parameters() if each.grad is not None]
        return torch.cat([each.flatten() for each in gradients]).float()

    def slowest_kernels(self) -> str:
        with torch.profiler.profile(acc_events=True) as profiler:
            self()
        table: str = profiler.key_averages().table(
            sort_by="self_device_time_total", row_limit=30, max_name_column_width=90
        )
        return table


def build(row: Row, device: torch.device, tiny: bool) -> tuple[nn.Module, Tensor]:
    """The model in its default configuration with random weights, and a batch of tokens."""
    architecture = getattr(transformers, row.architecture)
    config = architecture.config_class(use_cache=False, **(TINY_SIZES if tiny else {}))
    torch.manual_seed(0)
    with device:
        model = architecture(config).to(row.dtype)
        # GPT-2 would otherwise log a warning about its default, which splits the compiled graph.
        model.loss_type = model.loss_type or "ForCausalLM"
        return model, torch.randint(config.vocab_size, TINY_BATCH if tiny else row.batch)


def measure(name: str, route: str, steps: dict[str, Step], options: argparse.Namespace) -> Result:
    ours, peer = (steps[side].gradient() for side in SIDES)
    error = ((ours - peer).norm() / peer.norm()).item()
    times = compare_steps(steps, peer.device, Method(rounds=options.rounds))
    return Result(
        row=name,
        route=route,
        ours_ms=times["ours"] / 1000,
        peer_ms=times["peer"] / 1000,
        ratio=times["peer"] / times["ours"],
        target=ROWS[name].targets[route],
        gradient_error=error,
        correct=error <= TOLERANCES[ROWS[name].dtype],
    )


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.models", description=__doc__)
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=list(ROWS))
    parser.add_argument("--routes", nargs="+", choices=ROUTES, default=ROUTES)
    parser.add_argument("--rounds", type=int, default=6, help="of three steps for each side")
    parser.add_argument(
        "--compile-only",
        choices=SIDES,
        help="run one step of this side and time nothing, so that processes side by side can "
        "fill Inductor's cache",
    )
    parser.add_argument("--kernels", action="store_true", help="print each side's slowest kernels")
    parser.add_argument("--tiny", action="store_true", help="one small layer; runs on the CPU too")
    parser.add_argument("--json", type=Path, metavar="PATH", help="also write the results here")
    options = parser.parse_args()
    if not (options.tiny or torch.cuda.is_available()):
        parser.error("there is no GPU, so only --tiny can run")
    options.cases = [
        (name, route)
        for name in options.rows
        for route in options.routes
        if route in ROWS[name].targets
    ]
    if not options.cases:
        parser.error("none of these rows has a target for these routes")
    return options


def main() -> int:
    options = parse_options()
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    environment = {
        "device": torch.cuda.get_device_name() if device.type == "cuda" else "CPU",
        "torch": torch.__version__,
        "transformers": transformers.__version__,
        "tiny": options.tiny,
    }
    print("{device}, PyTorch {torch}, transformers {transformers}".format(**environment))
    results: list[Result] = []
    for name, route in options.cases:
        torch.compiler.reset()
        model, tokens = build(ROWS[name], device, options.tiny)
        if options.compile_only:
            Step(model, tokens, route, options.compile_only)()
            continue
        steps = {side: Step(model, tokens, route, side) for side in SIDES}
        results.append(measure(name, route, steps, options))
        print(results[-1], flush=True)
        if options.json:  # After each row, so that a run that is cut short keeps its results.
            document = {**environment, "rows": [asdict(result) for result in results]}
            options.json.write_text(json.dumps(document, indent=1) + "\n")
        if options.kernels:
            for side, step in steps.items():
                print(f"{side}:\n{step.slowest_kernels()}", flush=True)
    return int(not all(result.correct for result in results))


if __name__ == "__main__":
    sys.exit(main())
