"""NVIDIA's CUTLASS as a peer. Running this module builds it ahead of a benchmark."""

import ctypes
import functools
import hashlib
import importlib.util
import shutil
import subprocess
from pathlib import Path

import torch
from torch import Tensor

from benchmarks.cases import Case
from cutlass_ext._measuring.inputs import DTYPES
from cutlass_ext.timing import Function

_SOURCE = Path(__file__).with_suffix(".cu")
_CACHE = Path(__file__).parent.parent / "build" / "nvidia_cutlass"
# Without NDEBUG, CUTLASS's assertions serialise its wgmma instructions.
_FLAGS = (
    "-std=c++17 -O3 -DNDEBUG --expt-relaxed-constexpr -gencode=arch=compute_90a,code=sm_90a "
    "--shared -Xcompiler=-fPIC"
)
_RESULT_DTYPES = {"f16": torch.float16, "bf16": torch.bfloat16, "int8": torch.int32}
_TMA_ALIGNMENT = 16
# Each tile, with the swizzles of the tiles' order that are worth trying.
_TILES = {(128, 256): (1, 2, 8), (128, 128): (1, 2, 8), (64, 128): (1,), (64, 32): (1,)}


class BuildError(RuntimeError):
    pass


class _Call(ctypes.Structure):
    _fields_ = (
        *((name, ctypes.c_void_p) for name in ("a", "b", "out", "stream")),
        *((name, ctypes.c_int) for name in ("m", "n", "k", "tile_rows", "tile_columns")),
        *((name, ctypes.c_int) for name in ("swizzle", "device", "multiprocessors")),
    )


def build() -> Path:
    """The shared library. Once it is built, neither the package nor nvcc is needed."""
    digest = hashlib.sha256(_SOURCE.read_bytes() + _FLAGS.encode()).hexdigest()
    library = _CACHE / f"{digest[:12]}.so"
    if library.exists():
        return library
    package, nvcc = importlib.util.find_spec("cutlass_library"), shutil.which("nvcc")
    if package is None or package.origin is None or nvcc is None:
        raise BuildError("the CUTLASS peer needs `pip install nvidia-cutlass`, and nvcc on PATH")
    print(f"Building {library}, which takes a few minutes.", flush=True)
    _CACHE.mkdir(parents=True, exist_ok=True)
    headers = Path(package.origin).parent / "source" / "include"
    unfinished = library.with_suffix(".partial")
    if subprocess.call([nvcc, *_FLAGS.split(), "-I", headers, _SOURCE, "-o", unfinished]):
        raise BuildError(f"nvcc could not compile {_SOURCE}")
    return unfinished.replace(library)


@functools.cache
def _entry_point(dtype: str) -> Function:
    function = ctypes.CDLL(str(build()))[f"gemm_{dtype}"]
    function.restype = ctypes.c_char_p
    return function


def _gemm(dtype: str, tile: tuple[int, int], swizzle: int, a: Tensor, b: Tensor) -> Tensor:
    (m, k), n = a.shape, b.size(1)
    out = a.new_empty((m, n), dtype=_RESULT_DTYPES[dtype])
    pointers = a.data_ptr(), b.data_ptr(), out.data_ptr(), torch.cuda.current_stream().cuda_stream
    device = a.device.index, torch.cuda.get_device_properties(a.device).multi_processor_count
    call = _Call(*pointers, m, n, k, *tile, swizzle, *device)
    if error := _entry_point(dtype)(ctypes.byref(call)):
        raise RuntimeError(error.decode())
    return out


def configurations(case: Case) -> dict[str, Function]:
    """The calls to try for a case, by name. It has none unless it is plain, rc and aligned."""
    is_plain = case.workload == "product" and not case.batch and case.layout == "rc"
    if not is_plain or case.dtype not in _RESULT_DTYPES:
        return {}
    row_bytes = case.k * DTYPES[case.dtype].itemsize, case.n * _RESULT_DTYPES[case.dtype].itemsize
    if any(size % _TMA_ALIGNMENT for size in row_bytes):
        return {}
    return {
        f"{tile[0]}x{tile[1]}/{swizzle}": functools.partial(_gemm, case.dtype, tile, swizzle)
        for tile, swizzles in _TILES.items()
        for swizzle in swizzles
    }


if __name__ == "__main__":
    print(build())
