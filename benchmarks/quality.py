"""Measures what each scheme costs a pretrained language model from Hugging Face.

The default text is the part of the Python Language Reference that comes with Python for `help()`.
It is by the Python Software Foundation and its contributors, under the PSF License.
"""

import argparse
import copy
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from pydoc_data.topics import topics
from typing import get_args

import torch
import torch.nn.functional as F
import transformers
from torch import Tensor, nn

import cutlass_ext
from cutlass_ext import Scheme

# Those that are mostly prose.
TOPICS = ("objects", "execmodel", "exceptions", "calls", "comparisons", "types")


@dataclass(frozen=True)
class Quality:
    perplexity: float
    # Of the model's next-token distribution from the reference's, in nats per token.
    divergence: float
    # The share of positions at which both find the same token the likeliest.
    agreement: float


def default_text() -> str:
    """Without the line breaks and indents of a terminal, which would be most of the surprises."""
    paragraphs = "\n\n".join(topics[name] for name in TOPICS).split("\n\n")
    return "\n\n".join(" ".join(each.split()) for each in paragraphs if each.strip())


def log_probabilities(model: nn.Module, window: Tensor) -> Tensor:
    logits: Tensor = model(window[None], use_cache=False).logits[0, :-1]
    return logits.float().log_softmax(1)


def window_means(actual: Tensor, expected: Tensor, window: Tensor) -> Tensor:
    loss = F.nll_loss(actual, window[1:])
    divergence = F.kl_div(actual, expected, reduction="batchmean", log_target=True)
    agreement = (actual.argmax(1) == expected.argmax(1)).float().mean()
    return torch.stack([loss, divergence, agreement])


@torch.no_grad()
def compare(reference: nn.Module, models: Sequence[nn.Module], windows: Tensor) -> list[Quality]:
    """The quality of `reference` and then of each model. Each window is read without the others."""
    totals = torch.zeros(1 + len(models), 3, device=windows.device)
    for window in windows:
        expected = log_probabilities(reference, window)
        totals[0] += window_means(expected, expected, window)
        for total, model in zip(totals[1:], models, strict=True):
            total += window_means(log_probabilities(model, window), expected, window)
    return [Quality(math.exp(loss), *others) for loss, *others in (totals / len(windows)).tolist()]


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.quality", description=__doc__)
    parser.add_argument(
        "--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="a name or a folder"
    )
    parser.add_argument("--schemes", nargs="+", choices=get_args(Scheme), default=get_args(Scheme))
    parser.add_argument("--text", type=Path, metavar="FILE", help="in UTF-8")
    parser.add_argument("--windows", type=int, default=6, help="how many to read, at most")
    parser.add_argument("--window-tokens", type=int, default=512)
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args(arguments)
    if options.windows < 1 or options.window_tokens < 2:
        parser.error("expected at least one window of at least two tokens")

    text = default_text() if options.text is None else options.text.read_text(encoding="utf-8")
    tokenizer = transformers.AutoTokenizer.from_pretrained(options.model)
    tokens = torch.tensor(tokenizer.encode(text, verbose=False), device=options.device)
    size = options.window_tokens
    if len(tokens) < size:
        parser.error(f"the text has {len(tokens)} tokens, expected at least a window's {size}")
    windows = tokens.unfold(0, size, size)[: options.windows]
    reference = transformers.AutoModelForCausalLM.from_pretrained(
        options.model, dtype=torch.float32
    ).to(options.device)

    print(f"{options.model}, {len(windows)} windows of {size} tokens")
    print("scheme   perplexity  KL divergence  top-1 agreement", flush=True)
    models = [cutlass_ext.quantize(copy.deepcopy(reference), each) for each in options.schemes]
    qualities = compare(reference, models, windows)
    for name, quality in zip(("float32", *options.schemes), qualities, strict=True):
        print(
            f"{name:8} {quality.perplexity:10.2f} {quality.divergence:14.4f} "
            f"{quality.agreement:16.1%}"
        )


if __name__ == "__main__":
    main()
