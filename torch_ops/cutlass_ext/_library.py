"""Loads the compiled operators, once it is sure that they match the running PyTorch."""

import mmap
from pathlib import Path

import torch

LIBRARY = Path(__file__).with_name("_ops.so")
_STAMP = b"cutlass_ext built for PyTorch "
# pip's cache may hold the very wheel that is to be replaced.
_REBUILD = (
    "pip install --no-build-isolation --no-cache-dir --force-reinstall <path or URL of cutlass_ext>"
)


def built_torch_version() -> str:
    """Reads the version from the library's bytes: loading a mismatched library could crash."""
    with LIBRARY.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        start = data.find(_STAMP) + len(_STAMP)
        return data[start : data.find(b"\0", start)].decode()


def load_operators() -> None:
    if not LIBRARY.exists():
        raise ImportError(f"cutlass_ext has not been built: no {LIBRARY}. Run: {_REBUILD}")
    built, running = built_torch_version(), str(torch.__version__)
    if built != running:
        raise ImportError(
            f"cutlass_ext was built for PyTorch {built}, but this is PyTorch {running}. "
            f"Rebuild it: {_REBUILD}"
        )
    try:
        torch.ops.load_library(str(LIBRARY))
    except OSError as error:  # Such as a wheel from a system with a newer libstdc++.
        raise ImportError(
            f"cutlass_ext does not load here: {error.__cause__ or error}. Rebuild it: {_REBUILD}"
        ) from error
