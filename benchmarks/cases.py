"""What is timed: the regimes, their fixed cases and their random ones."""

import math
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from cutlass_ext._measuring.problem import LAYOUTS, Problem, Shape, parse_shape

LAYOUT_OF_LINEAR = ("rc",)
HALVES = ("bf16", "f16")


@dataclass(frozen=True)
class Case(Problem):
    workload: str = "product"
    requires_grad: bool = False

    def __str__(self) -> str:
        return super().__str__() + (" grad" if self.requires_grad else "")


DrawShape = Callable[[random.Random], Shape]


@dataclass(frozen=True)
class Regime:
    """A kind of problem. Its fixed cases are every shape in every dtype and layout."""

    target: float
    shapes: str
    draw_shape: DrawShape
    dtypes: Sequence[str] = ("bf16",)
    layouts: Sequence[str] = LAYOUT_OF_LINEAR
    random_layouts: Sequence[str] = ()  # Where random cases vary more than the fixed ones.
    workload: str = "product"
    requires_grad: bool = False
    host_cost: bool = False
    converts_operands: bool = False  # Before the product that the planner sees.

    def case(self, shape: Shape, dtype: str, layout: str) -> Case:
        m, n, k, batch = (*shape, 0)[:4]
        return Case(m, n, k, batch, dtype, layout, self.workload, self.requires_grad)

    def fixed_cases(self) -> list[Case]:
        return [
            self.case(parse_shape(shape), dtype, layout)
            for shape in self.shapes.split()
            for dtype in self.dtypes
            for layout in self.layouts
        ]

    def draw(self, rng: random.Random) -> Case:
        layouts = self.random_layouts or self.layouts
        return self.case(self.draw_shape(rng), rng.choice(self.dtypes), rng.choice(layouts))


def _extent(rng: random.Random, low: int, high: int, multiple: int = 1) -> int:
    """Log-uniform in [low, high]."""
    value = int(math.exp(rng.uniform(math.log(low), math.log(high + 1))))
    return max(multiple, value // multiple * multiple)


def _box(*ranges: tuple[int, int], multiple: int) -> DrawShape:
    return lambda rng: tuple(_extent(rng, low, high, multiple) for low, high in ranges)


def _one_of(*draws: DrawShape) -> DrawShape:
    return lambda rng: rng.choice(draws)(rng)


def _skinny(rng: random.Random) -> Shape:
    return _extent(rng, 1, 64), _extent(rng, 1024, 16384, 64), _extent(rng, 2048, 16384, 64)


def _unaligned(rng: random.Random) -> Shape:
    shape = [_extent(rng, 1000, 8192) for _ in range(3)]
    shape[rng.choice((1, 2))] |= 1
    return tuple(shape)


def _batched(rng: random.Random) -> Shape:
    m, n, k = _extent(rng, 8, 1024), _extent(rng, 8, 1024), _extent(rng, 16, 128, 8)
    if rng.random() < 0.5:
        m = n = max(8, m // 8 * 8)
    elements = _extent(rng, 1 << 23, 1 << 27)
    return m, n, k, min(65536, elements // (m * n + m * k + n * k) + 1)


def _layer_with_rows(low: int, high: int) -> DrawShape:
    weight = _box((2048, 16384), (2048, 16384), multiple=128)
    return lambda rng: (_extent(rng, low, high), *weight(rng))


_large = _box((2048, 12288), (2048, 12288), (768, 8192), multiple=64)
_mid = _box((128, 2048), (512, 4096), (512, 8192), multiple=64)
_deep = _box((32, 256), (32, 256), (16384, 131072), multiple=32)
_tall = _box((16384, 131072), (32, 128), (32, 128), multiple=32)
_small = _box((256, 1280), (256, 1280), (256, 1280), multiple=32)
_few_rows = _box((32, 512), (2048, 8192), (2048, 8192), multiple=32)
_quantised = _one_of(_large, _few_rows)
_wide_types = _box((1024, 6144), (1024, 6144), (768, 6144), multiple=64)
_codes = _box((2048, 12288), (2048, 12288), (2048, 8192), multiple=256)
_layer = _box((256, 32768), (512, 4096), (256, 4096), multiple=64)
_tiny = _box((16, 128), (16, 128), (16, 128), multiple=8)
_any = _box((1, 16384), (1, 16384), (1, 16384), multiple=1)

_LAYERS = "8192x3072x768 4096x4096x4096 65536x512x256 256x1024x1024"
_COMPLEX64 = Regime(
    1.8, "4096x4096x4096", _wide_types, ("c64",), ("rc", "rr"), LAYOUTS, converts_operands=True
)
_DECODE = Regime(1.7, "1x14336x4096 16x14336x4096 64x14336x4096", _layer_with_rows(1, 64))
_PREFILL = Regime(
    0.85,
    "256x14336x4096 1024x4096x4096 4096x4096x4096",
    _layer_with_rows(128, 8192),
)
_HOST_GEMM = Regime(1.4, "64x64x64", _tiny, host_cost=True)
_HOST_LINEAR = Regime(2.0, "64x64x64", _tiny, workload="eager_linear_relu", host_cost=True)

# No case may be slower than this share of PyTorch's speed, or than a lower target.
WORST_ALLOWED_RATIO = 0.92

REGIMES = {
    "large": Regime(
        1.0,
        "2048x2048x2048 4096x4096x4096 8192x8192x8192 8192x14336x4096 8192x3072x768",
        _large,
        HALVES,
        LAYOUTS,
    ),
    "mid": Regime(
        1.05,
        "512x512x512 1024x1024x1024 1536x4096x4096 512x4096x4096 256x4096x14336 128x4096x4096",
        _mid,
        random_layouts=LAYOUTS,
    ),
    "skinny": Regime(
        1.15,
        "1x4096x4096 16x4096x4096 64x4096x4096 16x14336x4096 16x4096x14336 8x1024x4096 "
        "128x128x65536 65536x64x64",
        _one_of(_skinny, _skinny, _skinny, _deep, _tall),
        random_layouts=("rc", "rr"),
    ),
    "unaligned": Regime(
        3.0,
        "4096x50257x768 4095x4097x4093 1000x1002x1001 4096x4096x4100",
        _unaligned,
        random_layouts=LAYOUTS,
    ),
    "batched": Regime(
        1.6,
        "16384*16x16x16 384*197x197x64 512*128x128x64 96*1024x1024x64",
        _batched,
        random_layouts=LAYOUTS,
    ),
    "f32-large": Regime(
        2.1, "2048x2048x2048 4096x4096x4096 8192x8192x8192", _large, ("f32",), LAYOUTS
    ),
    "f32-infinity": Regime(2.1, "4096x4096x4096", _large, ("f32",), workload="one_infinity"),
    "f32-small": Regime(
        1.5,
        "512x512x512 1024x1024x1024 16x4096x4096",
        _one_of(_small, _small, _skinny),
        ("f32",),
        random_layouts=LAYOUTS,
    ),
    "tf32": Regime(1.05, "4096x4096x4096", _large, ("tf32",), ("rc", "rr", "cr")),
    "int8": Regime(
        1.45, "4096x4096x4096 8192x8192x8192 512x4096x4096 32x4096x4096", _quantised, ("int8",)
    ),
    "int8-layouts": Regime(6.0, "4096x4096x4096", _large, ("int8",), ("rr", "cr", "cc")),
    "int8-scaled": Regime(
        1.7, "4096x4096x4096 32x4096x4096", _quantised, ("int8",), workload="scaled_bias_relu"
    ),
    "fp8": Regime(1.1, "4096x4096x4096 32x4096x4096", _quantised, ("fp8",), workload="scaled"),
    "float64": Regime(0.8, "4096x4096x4096", _wide_types, ("f64",), random_layouts=LAYOUTS),
    "complex64": _COMPLEX64,
    "complex128": replace(_COMPLEX64, target=0.8, dtypes=("c128",)),
    "int4": Regime(
        1.0,
        "4096x4096x4096 32x4096x4096",
        _quantised,
        ("int8",),
        workload="int4",
        converts_operands=True,
    ),
    "binary": Regime(
        4.0, "4096x4096x4096", _codes, ("int8",), workload="binary", converts_operands=True
    ),
    "linear-relu": Regime(1.05, _LAYERS, _layer, workload="linear_relu"),
    "linear-relu-train": Regime(
        1.3, _LAYERS, _layer, workload="linear_relu_train", requires_grad=True
    ),
    "w8a16": replace(_DECODE, workload="w8a16"),
    "w4a16": replace(_DECODE, workload="w4a16", target=2.5),
    "w8a16-large": replace(_PREFILL, workload="w8a16"),
    "w4a16-large": replace(_PREFILL, workload="w4a16"),
    "w8a8": Regime(1.5, "4096x4096x4096", _large, workload="w8a8"),
    "fp8-layer": Regime(1.5, "4096x4096x4096", _large, workload="fp8"),
    "host-gemm": _HOST_GEMM,
    "host-gemm-grad": replace(_HOST_GEMM, requires_grad=True),
    "host-linear-relu": _HOST_LINEAR,
    "host-linear-relu-grad": replace(_HOST_LINEAR, requires_grad=True),
    "any": Regime(WORST_ALLOWED_RATIO, "", _any, ("f16", "bf16", "f32", "int8"), LAYOUTS),
}
