"""Times the candidate plans of each problem, to judge the planner and to fit its cost model."""

import argparse
import json
import statistics
import sys
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from benchmarks.cases import REGIMES
from benchmarks.runner import run_cases
from benchmarks.selection import add_case_options, require_gpu, selected_cases
from benchmarks.workloads import Workload
from cutlass_ext._measuring.contest import Contest
from cutlass_ext._measuring.inputs import InputPool
from cutlass_ext._measuring.plans import Candidates, Plan, describe_plan
from cutlass_ext.timing import QUICK, DeviceTimer

Record = dict[str, Any]

_CHOICE = 0  # Plans come cheapest first.
_FINALIST_MARGIN = 1.15
# Added to the limit on estimates: a poor plan for a small problem is still quick to time.
_AFFORDABLE_US = 20


def shortlist(plans: Sequence[Plan], options: argparse.Namespace) -> list[int]:
    """The indices of the cheapest plans overall and of the cheapest plans of each kernel."""
    limit = options.max_estimate * plans[_CHOICE]["estimated_us"] + _AFFORDABLE_US
    seen: Counter[tuple[str, bool]] = Counter()
    indices = []
    for index, plan in enumerate(plans):
        family = plan["kernel"], plan["transposed"]
        seen[family] += 1
        is_wanted = index < options.top or seen[family] <= options.per_kernel
        if index == _CHOICE or (is_wanted and plan["estimated_us"] <= limit):
            indices.append(index)
    return indices


def measure_plans(
    workload: Workload, pool: InputPool, timer: DeviceTimer, options: argparse.Namespace
) -> Record:
    contest = Contest(workload, pool, timer)
    candidates = Candidates(workload, contest.inputs)
    arguments, plans = workload.gemm_arguments(contest.inputs), candidates.plans

    replays, timed = {}, {}
    for index in shortlist(plans, options):
        replays[index], correct = contest.capture_candidate(candidates, index)
        timed[index] = {
            **plans[index],
            "index": index,
            "correct": correct,
            "rough_us": round(replays[index].rough_us, 3),
        }

    ranked = sorted(
        (index for index in timed if timed[index]["correct"]), key=lambda i: replays[i].rough_us
    )
    finalists = {_CHOICE} | {
        index
        for index in ranked[: options.finalists]
        if replays[index].rough_us <= _FINALIST_MARGIN * replays[ranked[0]].rough_us
    }
    peers = contest.capture_peers(workload.peers())
    times = timer.compare({**{str(index): replays[index] for index in finalists}, **peers})
    for index in finalists:
        timed[index]["us"] = round(times[str(index)], 3)

    best = min(finalists, key=lambda index: timed[index]["us"])
    peer = min(peers, key=times.__getitem__)
    return {
        **asdict(workload.case),
        "a_strides": arguments["a"].stride(),
        "b_strides": arguments["b"].stride(),
        "out_dtype": str(candidates.out.dtype).removeprefix("torch."),
        "epilogue": [name for name in arguments if name not in ("a", "b")],
        "input_sets": len(contest.input_sets),
        "candidates": len(plans),
        "peer": peer,
        "peer_us": round(times[peer], 3),
        "chosen": timed[_CHOICE],
        "best": timed[best],
        "regret": timed[_CHOICE]["us"] / timed[best]["us"] - 1,
        "plans": list(timed.values()),
    }


def _wrong_plans(record: Record) -> list[str]:
    return [describe_plan(plan) for plan in record["plans"] if not plan["correct"]]


def describe_record(record: Record) -> str:
    chosen, best, wrong = record["chosen"], record["best"], _wrong_plans(record)
    line = (
        f"{record['regret']:4.0%} {chosen['us']:8.1f} {best['us']:8.1f} {record['peer_us']:8.1f} "
        f"{describe_plan(chosen)}"
    )
    if best["index"] != _CHOICE:
        line += f" -> #{best['index']} {describe_plan(best)}"
    if wrong:
        line += f"  {len(wrong)} WRONG: {'; '.join(wrong[:3])}"
    return line


def summary_table(records: Sequence[Record]) -> str:
    lines = [f"{'regime':17} cases  mean regret  worst regret  peer/chosen  peer/best"]
    groups = {
        name: [record for record in records if record["regime"] == name]
        for name in dict.fromkeys(record["regime"] for record in records)
    }
    for name, members in {**groups, "all": records}.items():
        regrets = [member["regret"] for member in members]
        chosen, best = (
            statistics.geometric_mean(member["peer_us"] / member[plan]["us"] for member in members)
            for plan in ("chosen", "best")
        )
        lines.append(
            f"{name:17} {len(members):5} {statistics.mean(regrets):12.1%} {max(regrets):13.1%} "
            f"{chosen:12.2f} {best:10.2f}"
        )
    return "\n".join(lines)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.planner", description=__doc__)
    single_products = [
        name
        for name, regime in REGIMES.items()
        if not (regime.host_cost or regime.requires_grad or regime.converts_operands)
    ]
    add_case_options(parser, single_products)
    for flag, default, meaning in (
        ("--top", 16, "time this many of the cheapest plans"),
        ("--per-kernel", 1, "and this many of each kernel, plain and transposed"),
        ("--max-estimate", 3.0, "but none estimated at over this many times the cheapest"),
        ("--finalists", 4, "time this many of the fastest again, interleaved"),
        ("--rounds", QUICK.rounds, "of the finalists' timing"),
        ("--max-input-sets", 32, "calls captured for a small problem, which decides its cost"),
    ):
        parser.add_argument(
            flag, type=type(default), default=default, help=f"{meaning} (default: {default})"
        )
    parser.add_argument(
        "--json", type=Path, metavar="PATH", help="append a line of JSON for each problem"
    )
    options = parser.parse_args()
    require_gpu(parser)
    return options


def main() -> int:
    options = parse_options()
    method = replace(QUICK, rounds=options.rounds, max_input_sets=options.max_input_sets)
    records: list[Record] = []

    def run_case(regime: str, workload: Workload, pool: InputPool, timer: DeviceTimer) -> str:
        records.append({"regime": regime, **measure_plans(workload, pool, timer, options)})
        if options.json:
            with options.json.open("a") as file:
                print(json.dumps(records[-1], separators=(",", ":")), file=file)
        return describe_record(records[-1])

    print("Columns: regret, us of the chosen plan, of the best and of the peer, chosen -> best")
    failures = run_cases(selected_cases(options), run_case, method, options.budget)
    if records:
        print(f"\n{summary_table(records)}")
    return int(failures > 0 or any(_wrong_plans(record) for record in records))


if __name__ == "__main__":
    sys.exit(main())
