"""Times cutlass_ext beside the fastest thing PyTorch offers for the same result."""

import argparse
import sys
from dataclasses import asdict, replace
from pathlib import Path

import torch

from benchmarks import nvidia_cutlass, report
from benchmarks.cases import REGIMES
from benchmarks.measure import (
    OPTIONAL_PEERS,
    Contenders,
    Measurement,
    measure_device_time,
    measure_host_cost,
)
from benchmarks.runner import run_cases
from benchmarks.selection import add_case_options, require_gpu, selected_cases
from benchmarks.workloads import INTERFACES, Workload, workload_of
from cutlass_ext._measuring.environment import environment
from cutlass_ext._measuring.inputs import InputPool
from cutlass_ext.timing import QUICK, DeviceTimer, Method


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add_case_options(parser, list(REGIMES))
    parser.add_argument(
        "--interface",
        choices=INTERFACES,
        default="operator",
        help="torch.ops.cutlass_ext, the package's functions, its modules (layer regimes only), "
        "or the functions under torch.compile",
    )
    parser.add_argument("--quick", action="store_true", help="5 rounds of 1.5 ms, and --no-noise")
    parser.add_argument("--rounds", type=int, help=f"default: {Method().rounds}")
    parser.add_argument("--no-noise", action="store_true", help="do not time the peer twice")
    parser.add_argument(
        "--no-compiled-peers",
        action="store_true",
        help="saves compiling, but flatters int8-scaled, int4, binary and linear-relu-train",
    )
    parser.add_argument(
        "--peers",
        nargs="+",
        choices=OPTIONAL_PEERS,
        default=(),
        help="also time Inductor with max-autotune, which compiles each shape, or NVIDIA's "
        "CUTLASS, which takes plain 16-bit and int8 products in layout rc on Hopper",
    )
    parser.add_argument("--json", type=Path, metavar="PATH", help="also write the results here")
    options = parser.parse_args()
    require_gpu(parser)
    if "cutlass" in options.peers:
        if torch.cuda.get_device_capability() != (9, 0):
            parser.error("the CUTLASS peer needs compute capability 9.0")
        try:
            nvidia_cutlass.build()
        except nvidia_cutlass.BuildError as error:
            parser.error(str(error))
    return options


def main() -> int:
    options = parse_options()
    method = QUICK if options.quick else Method()
    method = replace(method, rounds=options.rounds or method.rounds)
    contenders = Contenders(
        options.interface,
        compiled_peers=not options.no_compiled_peers,
        noise=not (options.no_noise or options.quick),
        optional_peers=options.peers,
    )
    cases = [
        (regime, case)
        for regime, case in selected_cases(options)
        if options.interface in workload_of(case).interfaces
    ]
    measurements: list[Measurement] = []

    def run_case(regime: str, workload: Workload, pool: InputPool, timer: DeviceTimer) -> str:
        measure = measure_host_cost if REGIMES[regime].host_cost else measure_device_time
        measurements.append(measure(regime, workload, contenders, pool, timer))
        return report.describe_measurement(measurements[-1])

    print("{gpu}, PyTorch {torch}".format(**environment()))
    print("Columns: our us, the peer's us, its time over ours (and over its own), peer | our plan")
    try:
        failures = run_cases(cases, run_case, method, options.budget)
    finally:
        print(f"\n{report.summary_table(measurements)}")
        if options.json:
            settings = {
                "method": asdict(method),
                **asdict(contenders),
                "random": options.random,
                "seed": options.seed,
            }
            report.write_json(options.json, settings, measurements)
    return int(failures > 0 or not all(measurement.correct for measurement in measurements))


if __name__ == "__main__":
    sys.exit(main())
