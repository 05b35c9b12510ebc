"""Draws speed against PyTorch by regime as SVG, from the results of `python -m benchmarks`."""

import argparse
import json
import math
import statistics
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from html import escape
from pathlib import Path
from typing import Any

Document = Mapping[str, Any]  # As written by `--json`.
Ratios = dict[str, list[float]]  # Of one regime, by kind of case.

# In the order of the rows.
TITLES = {
    "large": "16-bit, large",
    "mid": "16-bit, mid-size",
    "skinny": "16-bit, skinny or deep",
    "unaligned": "16-bit, unaligned",
    "batched": "16-bit, batched",
    "linear-relu": "Linear + ReLU",
    "linear-relu-train": "Linear + ReLU, with backward",
    "f32-large": "float32, large",
    "f32-infinity": "float32, large, one infinity",
    "f32-small": "float32, small",
    "tf32": "TF32",
    "float64": "float64",
    "complex64": "complex64",
    "complex128": "complex128",
    "int8": "int8",
    "int8-layouts": "int8, other layouts",
    "int8-scaled": "int8 + scales + bias + ReLU",
    "fp8": "fp8 + scales",
    "int4": "Packed int4",
    "binary": "Packed bits",
    "w8a16": "w8a16 against bf16, M ≤ 64",
    "w4a16": "w4a16 against bf16, M ≤ 64",
    "w8a16-large": "w8a16 against bf16, larger M",
    "w4a16-large": "w4a16 against bf16, larger M",
    "w8a8": "w8a8 against bf16",
    "fp8-layer": "fp8 layer against bf16",
    "host-gemm": "Host cost, gemm",
    "host-gemm-grad": "Host cost, gemm, autograd",
    "host-linear-relu": "Host cost, layer",
    "host-linear-relu-grad": "Host cost, layer, autograd",
    "any": "Any shape and type",
}

# Of middle lightness, since an image cannot tell whether its page is light or dark.
_INK, _LOSS = "#767d87", "#e0542e"
_KINDS = {"fixed": "#2f7fdb", "random": "#1fa187"}

_WIDTH, _LEFT, _RIGHT, _TOP = 820, 205, 634, 76
_ROW, _BAR, _COLUMN = 20, 7, 60
_TICKS = (0.125, 0.25, 0.5, 0.75, 1, 1.5, 2, 3, 4, 6, 8, 12, 16, 32)


@dataclass(frozen=True)
class _Axis:
    low: float
    high: float

    def x(self, ratio: float) -> float:
        share = math.log(ratio / self.low) / math.log(self.high / self.low)
        return _LEFT + share * (_RIGHT - _LEFT)


def ratios_by_regime(documents: Sequence[Document]) -> dict[str, Ratios]:
    """A case that was run again counts once, with its later result."""
    latest = {}
    for document in documents:
        kind = "random" if document["random"] else "fixed"
        for entry in document["cases"]:
            latest[entry["regime"], kind, str(entry["case"])] = entry
    regimes: dict[str, Ratios] = {name: {} for name in TITLES}
    for (regime, kind, _), entry in latest.items():
        if not entry["correct"]:
            raise ValueError(f"a result of {regime} is wrong, so its time means nothing")
        regimes.setdefault(regime, {}).setdefault(kind, []).append(entry["ratio"])
    return {name: ratios for name, ratios in regimes.items() if ratios}


def _element(tag: str, content: str = "", /, **attributes: float | str) -> str:
    pairs = (
        f'{name.replace("_", "-")}="{value if isinstance(value, str) else round(value, 2)}"'
        for name, value in attributes.items()
    )
    return f"<{tag} {' '.join(pairs)}>{escape(content)}</{tag}>"


def _text(content: str, x: float, y: float, anchor: str = "start", **style: float | str) -> str:
    """Centred on y."""
    return _element("text", content, x=x, y=y + 4, text_anchor=anchor, **style)


def _box(x: float, y: float, width: float, height: float, **style: float | str) -> str:
    return _element("rect", x=x, y=y, width=width, height=height, **style)


def _worst_mark(x: float, y: float, colour: str) -> str:
    # Hollow, to show on a bar of its own colour.
    return _element("circle", cx=x, cy=y, r=3, fill="white", stroke=colour, stroke_width=1.5)


def _column_x(index: int) -> float:
    return _RIGHT + (index + 1) * _COLUMN


def _heading(setting: str, kinds: Mapping[str, str]) -> Iterator[str]:
    yield _text(f"PyTorch's time over ours: {setting}", 8, 14, font_size=14, font_weight="bold")
    means = {f"Geometric mean of {kind} cases": colour for kind, colour in kinds.items()}
    legend = {**means, "Slower": _LOSS}
    for x, (label, colour) in zip((8, 238, 483)[-len(legend) :], legend.items(), strict=True):
        yield _box(x, 38 - _BAR / 2, 18, _BAR, fill=colour)
        yield _text(label, x + 24, 38)
    yield _worst_mark(575, 38, _INK)
    yield _text("Worst case", 585, 38)
    for index, label in enumerate((*kinds, "worst")):
        yield _text(label.capitalize(), _column_x(index), _TOP - 12, "end")


def _grid(axis: _Axis, bottom: float) -> Iterator[str]:
    yield _box(_LEFT, _TOP, axis.x(1) - _LEFT, bottom - _TOP, fill=_LOSS, fill_opacity=0.08)
    for tick in _TICKS:
        if axis.low <= tick <= axis.high:
            x, opacity = axis.x(tick), 1 if tick == 1 else 0.25
            yield _box(x - 0.5, _TOP, 1, bottom - _TOP, fill_opacity=opacity)
            yield from (_text(f"{tick:g}", x, y, "middle") for y in (_TOP - 12, bottom + 12))


def _row(
    name: str, ratios: Ratios, kinds: Mapping[str, str], axis: _Axis, y: float
) -> Iterator[str]:
    def colour(ratio: float, otherwise: str) -> str:
        return _LOSS if round(ratio, 2) < 1 else otherwise

    def figure(ratio: float, column: int) -> str:
        return _text(f"{ratio:.2f}", _column_x(column), y, "end", fill=colour(ratio, _INK))

    yield _text(TITLES.get(name, name), 8, y)
    for index, (kind, own_colour) in enumerate(kinds.items()):
        if kind in ratios:
            mean, worst = statistics.geometric_mean(ratios[kind]), min(ratios[kind])
            start, end = sorted((axis.x(1), axis.x(mean)))
            top = y + 0.5 + (index - len(kinds) / 2) * (_BAR + 1)
            yield _box(start, top, end - start, _BAR, fill=colour(mean, own_colour))
            yield _worst_mark(axis.x(worst), top + _BAR / 2, colour(worst, own_colour))
            yield figure(mean, index)
    yield figure(min(map(min, ratios.values())), len(kinds))


def chart(documents: Sequence[Document]) -> str:
    regimes = ratios_by_regime(documents)
    if not regimes:
        raise ValueError("there are no cases")
    settings = {"{gpu}, PyTorch {torch}".format(**document) for document in documents}
    if len(settings) > 1 or len({document["interface"] for document in documents}) > 1:
        raise ValueError("the results are of different GPUs, versions of PyTorch or interfaces")

    measured = {kind for ratios in regimes.values() for kind in ratios}
    kinds = {kind: colour for kind, colour in _KINDS.items() if kind in measured}
    groups = [group for ratios in regimes.values() for group in ratios.values()]
    lowest, highest = min(map(min, groups)), max(map(statistics.geometric_mean, groups))
    axis = _Axis(min(lowest, 0.75) / 1.08, max(highest, 2) * 1.08)
    bottom = _TOP + len(regimes) * _ROW
    parts = [*_heading(settings.pop(), kinds), *_grid(axis, bottom)]
    for index, (name, ratios) in enumerate(regimes.items()):
        top = _TOP + index * _ROW
        if index % 2 == 0:
            parts.append(_box(0, top, _WIDTH, _ROW, fill_opacity=0.07))
        parts += _row(name, ratios, kinds, axis, top + _ROW / 2)
    height = bottom + 26
    root = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" height="{height}" '
        f'viewBox="0 0 {_WIDTH} {height}" font-family="Helvetica, Arial, sans-serif" '
        f'font-size="12" fill="{_INK}">'
    )
    return "\n".join([root, *parts, "</svg>\n"])


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.chart", description=__doc__)
    parser.add_argument(
        "results", nargs="+", type=Path, help="from --json, of runs with and without --random"
    )
    parser.add_argument("--output", type=Path, required=True, metavar="PATH")
    options = parser.parse_args()
    try:
        svg = chart([json.loads(path.read_text()) for path in options.results])
        options.output.write_text(svg, encoding="utf-8")
    except KeyError as error:
        parser.error(f"the results lack {error}: are they from `python -m benchmarks --json`?")
    except (OSError, ValueError) as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
