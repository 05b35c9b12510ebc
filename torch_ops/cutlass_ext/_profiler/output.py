"""Results as files, in the format that a path's suffix names."""

import csv
import importlib.util
import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

from cutlass_ext._measuring.plans import describe_plan
from cutlass_ext._profiler.options import UsageError
from cutlass_ext._profiler.results import Result

_PLOTS = (".png", ".svg", ".pdf")
_SUFFIXES = (".csv", ".json", *_PLOTS)


def check_output(path: Path) -> None:
    """Fails now if writing would fail after the run. Leaves the path as it was."""
    if path.suffix not in _SUFFIXES:
        raise UsageError(f"{path} does not end in one of {', '.join(_SUFFIXES)}")
    if path.suffix in _PLOTS and importlib.util.find_spec("matplotlib") is None:
        raise UsageError(f"plotting {path} needs matplotlib: pip install matplotlib")
    existed = os.path.lexists(path)
    try:
        path.open("a").close()
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from None
    if not existed:
        path.unlink()


def write_output(path: Path, results: Sequence[Result], conditions: Mapping[str, Any]) -> None:
    if path.suffix == ".csv":
        with path.open("w", newline="") as file:
            writer = csv.DictWriter(file, [field.name for field in fields(Result)])
            writer.writeheader()
            writer.writerows({**asdict(row), "plan": describe_plan(row.plan)} for row in results)
    elif path.suffix == ".json":
        document = {**conditions, "results": [asdict(result) for result in results]}
        path.write_text(json.dumps(document, indent=1) + "\n")
    else:
        from cutlass_ext._profiler.plot import plot  # matplotlib is optional.

        plot(results, conditions["gpu"]).savefig(path)
