"""Times the decoding of a Llama-shaped model with random parameters, in bfloat16 and each scheme.

A step makes one token for each sequence, at the end of a full cache. On a GPU it is a CUDA graph.
"""

import argparse
import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import get_args

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

import cutlass_ext
from cutlass_ext import Scheme
from cutlass_ext.timing import DeviceTimer, Method, compare_steps, device_timer

DTYPE = torch.bfloat16
METHOD = Method(rounds=5, slice_us=40_000)
ROTARY_BASE = 500_000
GIB = 1 << 30


@dataclass(frozen=True)
class Shape:
    layers: int
    heads: int
    kv_heads: int
    head_size: int
    hidden: int
    vocabulary: int

    @property
    def width(self) -> int:
        return self.heads * self.head_size


LLAMA_3_8B = Shape(layers=32, heads=32, kv_heads=8, head_size=128, hidden=14336, vocabulary=128256)
TINY = Shape(layers=2, heads=4, kv_heads=2, head_size=32, hidden=256, vocabulary=256)


def projection(in_features: int, out_features: int) -> nn.Linear:
    return nn.Linear(in_features, out_features, bias=False, dtype=DTYPE)


class Block(nn.Module):
    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.shape = shape
        self.attention_norm = nn.RMSNorm(shape.width, eps=1e-5, dtype=DTYPE)
        self.qkv = projection(shape.width, (shape.heads + 2 * shape.kv_heads) * shape.head_size)
        self.out = projection(shape.width, shape.width)
        self.mlp_norm = nn.RMSNorm(shape.width, eps=1e-5, dtype=DTYPE)
        self.gate_up = projection(shape.width, 2 * shape.hidden)
        self.down = projection(shape.hidden, shape.width)

    def forward(self, x: Tensor, cache: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
        heads, kv_heads = self.shape.heads, self.shape.kv_heads
        qkv = self.qkv(self.attention_norm(x)).unflatten(1, (-1, self.shape.head_size))
        halves = qkv[:, : heads + kv_heads].unflatten(2, (2, -1))
        torch.addcmul(halves * cos, halves.flip(2), sin, out=halves)
        cache[:, :, -1] = qkv[:, heads:]
        keys, values = cache.chunk(2, dim=1)
        mixed = F.scaled_dot_product_attention(qkv[:, :heads, None], keys, values, enable_gqa=True)
        x = x + self.out(mixed.flatten(1))
        gate, up = self.gate_up(self.mlp_norm(x)).chunk(2, dim=1)
        result: Tensor = x + self.down(F.silu(gate) * up)
        return result


class Llama(nn.Module):
    """Takes each sequence's last token, and a cache whose last position is free for it."""

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.shape = shape
        self.embedding = nn.Embedding(shape.vocabulary, shape.width, dtype=DTYPE)
        self.blocks = nn.ModuleList(Block(shape) for _ in range(shape.layers))
        self.norm = nn.RMSNorm(shape.width, eps=1e-5, dtype=DTYPE)
        self.head = projection(shape.width, shape.vocabulary)

    def random_inputs(self, batch: int, context: int) -> tuple[Tensor, ...]:
        shape = self.shape
        tokens = torch.randint(shape.vocabulary, (batch,))
        cache = torch.randn(
            shape.layers, batch, 2 * shape.kv_heads, context, shape.head_size, dtype=DTYPE
        )
        exponents = torch.arange(0, shape.head_size, 2) / shape.head_size
        angles = (context - 1) / ROTARY_BASE**exponents
        cos, sin = angles.cos().to(DTYPE), angles.sin().to(DTYPE)
        return tokens, cache, cos, torch.stack([-sin, sin])

    def forward(self, tokens: Tensor, cache: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
        x = self.embedding(tokens)
        for block, own_cache in zip(self.blocks, cache, strict=True):
            x = block(x, own_cache, cos, sin)
        logits: Tensor = self.head(self.norm(x))
        return logits


@dataclass(frozen=True)
class Row:
    batch: int
    step_us: float
    weight_bytes: int
    # With the cache and a step's temporaries. PyTorch counts it only on a GPU.
    peak_bytes: int | None


def step_microseconds(step: Callable[[], Tensor], timer: DeviceTimer | None) -> float:
    if timer is None:
        return compare_steps({"step": step}, torch.device("cpu"), METHOD)["step"]
    return timer.compare({"step": timer.capture(step, [()])})["step"]


def measure(model: Llama, batch: int, context: int, timer: DeviceTimer | None) -> Row:
    with model.embedding.weight.device:
        inputs = model.random_inputs(batch, context)
    if timer is not None:
        torch.cuda.reset_peak_memory_stats()
    if not model(*inputs).isfinite().all():
        raise RuntimeError("the logits are not finite")
    peak_bytes = None if timer is None else torch.cuda.max_memory_allocated()
    step_us = step_microseconds(lambda: model(*inputs).argmax(1), timer)
    return Row(batch, step_us, sum(each.nbytes for each in model.parameters()), peak_bytes)


def rows_of(
    scheme: Scheme | None,
    *,
    shape: Shape,
    batches: Sequence[int],
    context: int,
    timer: DeviceTimer | None,
) -> Iterator[Row]:
    torch.manual_seed(0)
    with torch.device("cpu" if timer is None else "cuda"):
        model = Llama(shape)
    if scheme is not None:
        cutlass_ext.quantize(model, scheme)
    for batch in batches:
        yield measure(model, batch, context, timer)


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.decode", description=__doc__)
    parser.add_argument("--schemes", nargs="+", choices=get_args(Scheme), default=get_args(Scheme))
    parser.add_argument("--batches", nargs="+", type=int, default=[1, 16])
    parser.add_argument("--context", type=int, default=1024, help="tokens in each sequence's cache")
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--tiny", action="store_true", help="a small model, as a check")
    options = parser.parse_args(arguments)
    if min(*options.batches, options.context) < 1:
        parser.error("--batches and --context must be positive")
    on_gpu = options.device == "cuda"
    if on_gpu and not torch.cuda.is_available():
        parser.error("there is no GPU. --tiny --device cpu checks the benchmark without one")

    print(torch.cuda.get_device_name() if on_gpu else "CPU", f"with a context of {options.context}")
    print("scheme    batch  tokens/s  step ms  speed-up  weights GiB  peak GiB", flush=True)
    with ExitStack() as stack:
        stack.enter_context(torch.no_grad())
        # Not cuDNN's, which compiles for each shape.
        stack.enter_context(sdpa_kernel([SDPBackend.FLASH_ATTENTION, SDPBackend.MATH]))
        rows = functools.partial(
            rows_of,
            shape=TINY if options.tiny else LLAMA_3_8B,
            batches=options.batches,
            context=options.context,
            timer=stack.enter_context(device_timer(METHOD)) if on_gpu else None,
        )
        bfloat16_us: dict[int, float] = {}
        for scheme in (None, *options.schemes):
            for row in rows(scheme):
                speed_up = bfloat16_us.setdefault(row.batch, row.step_us) / row.step_us
                peak = "-" if row.peak_bytes is None else f"{row.peak_bytes / GIB:.2f}"
                print(
                    f"{scheme or 'bfloat16':9} {row.batch:5} {1e6 * row.batch / row.step_us:9.1f} "
                    f"{row.step_us / 1000:8.3f} {speed_up:9.2f} {row.weight_bytes / GIB:12.2f} "
                    f"{peak:>9}",
                    flush=True,
                )


if __name__ == "__main__":
    main()
