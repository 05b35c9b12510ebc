"""Measurements as text and as JSON."""

import json
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from benchmarks.cases import REGIMES, WORST_ALLOWED_RATIO
from benchmarks.measure import Measurement
from cutlass_ext._measuring.environment import environment
from cutlass_ext._measuring.plans import describe_plan


def describe_measurement(measurement: Measurement) -> str:
    noise = "" if measurement.noise is None else f" ({measurement.noise - 1:+.1%})"
    plan = f" | {describe_plan(measurement.plan)}" if measurement.plan else ""
    duels = "".join(
        f"{name} {duel.us:8.1f} {duel.ratio:5.2f}x  "
        for name, duel in measurement.optional_peers.items()
    )
    return (
        f"{measurement.ours_us:8.1f} {measurement.peer_us:8.1f} {measurement.ratio:5.2f}x{noise} "
        f"{duels}{measurement.peer}{plan}"
        f"{'' if measurement.correct else '  WRONG RESULT'}"
    )


def _summarise_duels(measurements: Sequence[Measurement]) -> dict[str, dict[str, float]]:
    ratios: dict[str, list[float]] = {}
    for measurement in measurements:
        for name, duel in measurement.optional_peers.items():
            ratios.setdefault(name, []).append(duel.ratio)
    return {
        name: {
            "cases": len(own),
            "geometric_mean": statistics.geometric_mean(own),
            "worst": min(own),
        }
        for name, own in ratios.items()
    }


def summarise(measurements: Sequence[Measurement]) -> dict[str, dict[str, Any]]:
    summaries = {}
    for name in dict.fromkeys(measurement.regime for measurement in measurements):
        members = [measurement for measurement in measurements if measurement.regime == name]
        ratios = [member.ratio for member in members]
        mean, target = statistics.geometric_mean(ratios), REGIMES[name].target
        wrong = sum(not member.correct for member in members)
        slow = sum(ratio < min(WORST_ALLOWED_RATIO, target) for ratio in ratios)
        summaries[name] = {
            "cases": len(members),
            "geometric_mean": mean,
            "median": statistics.median(ratios),
            "best": max(ratios),
            "worst": min(ratios),
            "worst_case": str(members[ratios.index(min(ratios))].case),
            "slow_cases": slow,
            "wrong_cases": wrong,
            "target": target,
            "met": mean >= target and not slow and not wrong,
            "optional_peers": _summarise_duels(members),
        }
    return summaries


def summary_table(measurements: Sequence[Measurement]) -> str:
    peers = list(_summarise_duels(measurements))
    headings = "".join(f"{peer + ' (cases)':>17}" for peer in peers)
    lines = [f"{'regime':22} cases  mean{headings} target         slow worst"]
    for name, row in summarise(measurements).items():
        verdict = "WRONG" if row["wrong_cases"] else "met" if row["met"] else "missed"
        cells = {
            peer: "{geometric_mean:.2f} ({cases:3})".format(**summary)
            for peer, summary in row["optional_peers"].items()
        }
        duels = "".join(f"{cells.get(peer, '-'):>17}" for peer in peers)
        lines.append(
            f"{name:22} {row['cases']:5} {row['geometric_mean']:5.2f}{duels} {row['target']:6.2f} "
            f"{verdict:6} {row['slow_cases']:5} {row['worst']:5.2f} {row['worst_case']}"
        )
    return "\n".join(lines)


def write_json(
    path: Path, settings: Mapping[str, Any], measurements: Sequence[Measurement]
) -> None:
    document = {
        **environment(),
        **settings,
        "regimes": summarise(measurements),
        "cases": [{**asdict(entry), "ratio": entry.ratio} for entry in measurements],
    }
    path.write_text(json.dumps(document, indent=1) + "\n")
