"""The run: checks first, then the limits, then a line of the table for each plan."""

import argparse
import sys
from collections.abc import Callable, Sequence
from dataclasses import asdict

import torch

from cutlass_ext._measuring.environment import environment
from cutlass_ext._measuring.inputs import InputPool
from cutlass_ext._measuring.product import Product
from cutlass_ext._profiler.limits import measure_limits
from cutlass_ext._profiler.measure import Selection, time_plans
from cutlass_ext._profiler.options import UsageError, selected_products
from cutlass_ext._profiler.output import check_output, write_output
from cutlass_ext._profiler.results import HEADINGS, Result, result_of, table_line
from cutlass_ext.timing import QUICK, Method, device_timer


def profile(options: argparse.Namespace) -> int:
    """Returns the exit status."""
    products = selected_products(options)
    for path in options.output:
        check_output(path)
    if not torch.cuda.is_available():
        raise UsageError("the profiler needs a CUDA GPU, and PyTorch finds none")
    selection = Selection(options.kernels, options.candidates)
    kernels = list(filter(selection.admits, torch.ops.cutlass_ext._kernel_names()))
    if not kernels:
        raise UsageError(f"no kernel matches {' or '.join(options.kernels)}; see --list-kernels")
    if options.list_kernels:
        print("\n".join(kernels))
        return 0

    method = QUICK if options.quick else Method()
    results: list[Result] = []
    print("{gpu}, PyTorch {torch}".format(**environment()), flush=True)
    with device_timer(method) as timer:
        pool = InputPool("cuda")
        limits = measure_limits(dict.fromkeys(options.dtypes), pool, timer)
        print(f"Measured limits: {limits}")
        conditions = {**environment(), "method": asdict(method), "limits": asdict(limits)}

        def run(product: Product, label: str) -> None:
            count = len(results)
            for timing in time_plans(product, selection, pool, timer):
                results.append(result_of(product, timing, limits))
                print(label, table_line(results[-1]), flush=True)
            if len(results) == count:
                print(label, "none of the selected kernels runs this product", flush=True)

        try:
            failures = _run_each(products, run)
        finally:
            # Also after Ctrl-C. With nothing to write, an earlier run's files are kept.
            for path in options.output if results else ():
                write_output(path, results, conditions)
    return int(failures > 0 or not results or not all(result.correct for result in results))


def _run_each(products: Sequence[Product], run: Callable[[Product, str], None]) -> int:
    """Gives each product the start of its lines. Returns how many raised an error."""
    labels = [f"{index}/{len(products)} {product}" for index, product in enumerate(products, 1)]
    width = max(map(len, labels))
    print("product".ljust(width), HEADINGS, flush=True)
    failures = 0
    for product, label in zip(products, labels, strict=True):
        try:
            run(product, label.ljust(width))
        except RuntimeError as error:  # Such as running out of memory.
            print(label, f"FAILED: {error}", file=sys.stderr, flush=True)
            torch.cuda.synchronize()  # Ends the run if the error has broken the context.
            failures += 1
    return failures
