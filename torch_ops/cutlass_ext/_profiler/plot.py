"""TFLOP/s by shape, with a colour for each dtype, layout and epilogue."""

import math
from collections.abc import Sequence

from matplotlib.figure import Figure

from cutlass_ext._profiler.results import Result

_MAX_LABELS = 24


def plot(results: Sequence[Result], title: str) -> Figure:
    """A dot for each right plan, a line through the fastest, and a dashed one for PyTorch."""
    shapes = list(dict.fromkeys(result.shape for result in results))
    series: dict[str, list[Result]] = {}
    for result in results:
        if result.correct:
            name = f"{result.dtype} {result.layout} {result.epilogue}"
            series.setdefault(name, []).append(result)

    figure = Figure(figsize=(10, 5), layout="constrained")
    axes = figure.subplots()
    for index, (name, members) in enumerate(series.items()):
        colour = f"C{index}"
        places = [shapes.index(member.shape) for member in members]
        axes.scatter(places, [member.tflops for member in members], 8, colour, alpha=0.4)
        ours, peers = [math.nan] * len(shapes), [math.nan] * len(shapes)
        for member in sorted(members, key=lambda member: member.tflops):  # The fastest stays.
            ours[shapes.index(member.shape)] = member.tflops
            peers[shapes.index(member.shape)] = member.tflops / (member.ratio or math.nan)
        axes.plot(ours, "o-", color=colour, label=name)
        axes.plot(peers, "x--", color=colour, label=f"{name}, PyTorch")
    step = math.ceil(len(shapes) / _MAX_LABELS)
    axes.set_xticks(range(0, len(shapes), step), shapes[::step], rotation=45, ha="right")
    axes.set(title=title, ylabel="TFLOP/s", ylim=(0, None))
    figure.legend(loc="outside right upper")
    return figure
