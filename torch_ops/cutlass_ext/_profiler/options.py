"""The command line, and the products that it asks for."""

import argparse
import itertools
import math
import re
from collections.abc import Sequence
from pathlib import Path

import torch

from cutlass_ext._measuring.epilogue import PLAIN, TERMS, Epilogue
from cutlass_ext._measuring.inputs import REAL_DTYPES
from cutlass_ext._measuring.problem import LAYOUTS, Problem, Shape, parse_shape
from cutlass_ext._measuring.product import Product
from cutlass_ext._support import ACTIVATION_FUNCTIONS

_NUMBER = r"[1-9][0-9]{0,8}"
_SIZES = rf"({_NUMBER}(?::{_NUMBER}){{0,2}})"
_SHAPES = re.compile(rf"(?:{_SIZES}\*)?{_SIZES}(?:x{_SIZES}x{_SIZES})?")
# More is a mistyped range, which could fill the memory before anything is timed.
_MAX_SHAPES = 10_000
_ACTIVATIONS = [name for name in ACTIVATION_FUNCTIONS if name != "none"]
_EPILOGUES = f"none, or any of {', '.join(TERMS)} and one of {', '.join(_ACTIVATIONS)}, joined by +"


class UsageError(Exception):
    """Something for the user to put right, said in one line."""


def add_options(parser: argparse.ArgumentParser) -> None:
    task = parser.add_mutually_exclusive_group(required=True)
    task.add_argument(
        "--shapes",
        nargs="+",
        type=parse_shapes,
        metavar="MxNxK",
        help="or one size for all three, with BATCH* in front for a batch; any size may be a "
        "range, FIRST:LAST:STEP, or FIRST:LAST to double",
    )
    task.add_argument("--list-kernels", action="store_true", help="those that this GPU runs")
    parser.add_argument(
        "--dtypes", nargs="+", choices=REAL_DTYPES, default=["bf16"], help="default: bf16"
    )
    parser.add_argument(
        "--layouts",
        nargs="+",
        choices=LAYOUTS,
        default=["rc"],
        help="of a and b, row- or column-major (default: rc)",
    )
    parser.add_argument(
        "--epilogues",
        nargs="+",
        type=parse_epilogue,
        default=[PLAIN],
        metavar="EPILOGUE",
        help=f"{_EPILOGUES} (default: none)",
    )
    parser.add_argument(
        "--kernels",
        nargs="+",
        default=[],
        metavar="PATTERN",
        help="only kernels whose name contains a pattern, in which * is a wildcard; times the "
        "plan that the planner favours for each",
    )
    parser.add_argument(
        "--candidates", action="store_true", help="time every plan, not only the planner's choice"
    )
    parser.add_argument("--quick", action="store_true", help="fewer and shorter turns")
    parser.add_argument(
        "--output",
        nargs="+",
        type=Path,
        default=[],
        metavar="PATH",
        help="also write the results to .csv or .json files, or plot them to .png, .svg or .pdf",
    )


def parse_shapes(text: str) -> list[Shape]:
    """Every combination of the ranges in a shape."""
    match = _SHAPES.fullmatch(text)
    if match is None:
        raise argparse.ArgumentTypeError(
            f"{text!r} is not [BATCH*]MxNxK or [BATCH*]SIZE, with sizes from 1 to 999999999 or "
            "ranges FIRST:LAST[:STEP]"
        )
    ranges = [_sizes(group) for group in match.groups() if group]
    if not 0 < math.prod(map(len, ranges)) <= _MAX_SHAPES:
        raise argparse.ArgumentTypeError(
            f"{text!r} holds {math.prod(map(len, ranges))} shapes, expected 1 to {_MAX_SHAPES}"
        )
    template = re.sub(_SIZES, "{}", text)
    copies = 0 if "x" in text else 2
    return [
        parse_shape(template.format(*sizes) + f"x{sizes[-1]}" * copies)
        for sizes in itertools.product(*ranges)
    ]


def _sizes(text: str) -> Sequence[int]:
    first, *rest = map(int, text.split(":"))
    if len(rest) == 2:
        return range(first, rest[0] + 1, rest[1])
    last = rest[0] if rest else first
    return [first << doublings for doublings in range((last // first).bit_length())]


def parse_epilogue(text: str) -> Epilogue:
    words = [] if text == "none" else text.split("+")
    terms = tuple(term for term in TERMS if term in words)
    activations = [name for name in _ACTIVATIONS if name in words][:1]
    if len(terms) + len(activations) != len(words):
        raise argparse.ArgumentTypeError(f"{text!r} is not {_EPILOGUES}")
    return Epilogue(terms, *activations)


def selected_products(options: argparse.Namespace) -> list[Product]:
    """Each combination once, and none that the operator would refuse halfway through the run."""
    shapes = itertools.chain.from_iterable(options.shapes or ())
    combinations = itertools.product(options.dtypes, options.layouts, options.epilogues, shapes)
    products = []
    for dtype, layout, epilogue, (m, n, k, batch) in dict.fromkeys(combinations):
        product = Product(Problem(m, n, k, batch, dtype, layout), epilogue)
        try:
            inputs = [
                torch.empty(operand.shape, dtype=operand.dtype, device="meta")
                for operand in product.operands()
            ]
            product.through(torch.ops.cutlass_ext)(*inputs)
        except RuntimeError as error:
            raise UsageError(f"{product}: {error}") from None
        products.append(product)
    return products
