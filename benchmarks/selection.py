"""The command-line options that choose cases, shared by the benchmarks."""

import argparse
import random
from collections.abc import Sequence
from dataclasses import replace

import torch

from benchmarks.cases import REGIMES, Case
from cutlass_ext._measuring.inputs import DTYPES
from cutlass_ext._measuring.problem import LAYOUTS


def add_case_options(parser: argparse.ArgumentParser, regimes: Sequence[str]) -> None:
    group = parser.add_argument_group("cases")
    group.add_argument(
        "--regimes",
        nargs="+",
        choices=regimes,
        default=regimes,
        metavar="NAME",
        help=f"default: all of {', '.join(regimes)}; 'any' has only random cases",
    )
    group.add_argument("--random", type=int, metavar="N", help="draw N cases of each regime")
    group.add_argument("--seed", type=int, default=0, help="of the random cases")
    group.add_argument(
        "--shapes",
        nargs="+",
        metavar="MxNxK",
        help="instead of the regimes' own; a batch is written 96*64x64x32",
    )
    group.add_argument("--dtypes", nargs="+", choices=DTYPES, help="instead of the regimes' own")
    group.add_argument("--layouts", nargs="+", choices=LAYOUTS, help="instead of the regimes' own")
    group.add_argument("--budget", type=float, metavar="SECONDS", help="start no case after this")


def selected_cases(options: argparse.Namespace) -> list[tuple[str, Case]]:
    """Each case with the name of its regime."""
    selected = []
    for name in options.regimes:
        regime = REGIMES[name]
        if options.shapes:
            regime = replace(regime, shapes=" ".join(options.shapes))
        if options.dtypes:
            regime = replace(regime, dtypes=options.dtypes)
        if options.layouts:
            regime = replace(regime, layouts=options.layouts, random_layouts=())
        rng = random.Random(f"{name} {options.seed}")
        drawn = [regime.draw(rng) for _ in range(options.random or 0)]
        selected += [
            (index, name, case) for index, case in enumerate(drawn or regime.fixed_cases())
        ]
    if options.random:
        # Regimes take turns, so that a run that is cut short has sampled them all.
        selected.sort(key=lambda entry: entry[0])
    return [(name, case) for _, name, case in selected]


def require_gpu(parser: argparse.ArgumentParser) -> None:
    if not torch.cuda.is_available():
        parser.error("this benchmark needs a CUDA GPU, and PyTorch finds none")
