"""Builds the operator library with CMake, against the PyTorch of the current environment."""

import importlib.util
import os
import re
import shutil
import subprocess
import sysconfig
import tempfile
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

ROOT = Path(__file__).resolve().parent
# Fixed, where pip would pick a temporary directory, so that every rebuild is incremental.
BUILD_DIRECTORY = ROOT / "build" / "cmake"
OLDEST_TORCH = "2.11"
DEFAULT_ARCHITECTURE = "9.0"
# Naming torch keeps an installed one, and makes pip choose a setuptools that it accepts.
# pip's cache would offer the wheel to environments with another PyTorch.
FIX = (
    "Run: pip install torch 'setuptools>=70.1' 'cmake>=3.25' ninja"
    " && pip install --no-build-isolation --no-cache-dir <path or URL of cutlass_ext>"
)


def cmake_architectures(entry: str) -> list[str]:
    """Translates one entry of TORCH_CUDA_ARCH_LIST, such as ``8.0`` or ``9.0+PTX``."""
    match = re.fullmatch(r"(\d+)\.(\d)([af]?)(\+PTX)?", entry)
    if match is None:
        raise SystemExit(f"TORCH_CUDA_ARCH_LIST holds {entry!r}, expected the like of 9.0+PTX.")
    major, minor, suffix, ptx = match.groups()
    number = major + minor
    # wgmma needs sm_90a. PTX is for later GPUs, which cannot run a suffixed architecture's.
    real = "90a" if number == "90" else number + suffix
    return [f"{real}-real", f"{number}-virtual"] if ptx else [f"{real}-real"]


def cuda_architectures() -> list[str]:
    import torch

    listed = os.environ.get("TORCH_CUDA_ARCH_LIST", "").replace(";", " ").split()
    present = [
        "{}.{}".format(*torch.cuda.get_device_capability(device))
        for device in range(torch.cuda.device_count())
    ]
    newest = max(present, key=float, default=DEFAULT_ARCHITECTURE)
    entries = listed or [*present, f"{newest}+PTX"]
    return sorted({name for entry in entries for name in cmake_architectures(entry)})


def find_nvcc(torch_cuda_version: str) -> Path:
    from torch.utils.cpp_extension import CUDA_HOME

    major = torch_cuda_version.split(".")[0]
    fix = f"Install CUDA toolkit {major}.x and set CUDA_HOME to it, or use a CPU-only PyTorch."
    nvcc = Path(CUDA_HOME or "", "bin", "nvcc")
    if CUDA_HOME is None or not nvcc.is_file():
        raise SystemExit(f"PyTorch uses CUDA {torch_cuda_version}, but nvcc was not found. {fix}")
    report = subprocess.check_output([nvcc, "--version"], text=True)
    if f"release {major}." not in report:
        raise SystemExit(f"PyTorch uses CUDA {torch_cuda_version}, but {nvcc} does not. {fix}")
    if re.search(r"release 12\.[0-7],", report):
        raise SystemExit(f"{nvcc} is older than CUDA 12.8. Set CUDA_HOME to a later 12.x toolkit.")
    return nvcc


def cmake_variables() -> dict[str, object]:
    # PyTorch is not a build requirement: pip would fetch another than the one the user runs.
    if importlib.util.find_spec("torch") is None:
        raise SystemExit(f"cutlass_ext builds against your PyTorch, but cannot see it. {FIX}")
    import torch

    if torch.__version__ < OLDEST_TORCH:
        raise SystemExit(f"PyTorch is {torch.__version__}, expected {OLDEST_TORCH} or later.")
    variables: dict[str, object] = {
        "CMAKE_BUILD_TYPE": "Release",
        "CUTLASS_EXT_TORCH_DIR": Path(torch.__file__).parent,
        "CUTLASS_EXT_TORCH_VERSION": torch.__version__,
        "CUTLASS_EXT_CUDA": torch.version.cuda is not None,
        "CUTLASS_EXT_STRICT": os.environ.get("CUTLASS_EXT_STRICT", "OFF"),
        "CUTLASS_EXT_DEBUG": os.environ.get("CUTLASS_EXT_DEBUG", "OFF"),
    }
    if torch.version.cuda is not None:
        variables["CMAKE_CUDA_COMPILER"] = find_nvcc(torch.version.cuda)
        variables["CMAKE_CUDA_ARCHITECTURES"] = ";".join(cuda_architectures())
    return variables


def find_tool(name: str) -> str:
    """Looks in the environment first, which is not on PATH unless it has been activated."""
    path = shutil.which(name, path=sysconfig.get_path("scripts")) or shutil.which(name)
    if path is None:
        raise SystemExit(f"cutlass_ext builds with {name}, which was not found. {FIX}")
    return path


def cmake(*arguments: str | Path) -> None:
    if subprocess.run([find_tool("cmake"), *arguments]).returncode != 0:
        raise SystemExit("CMake failed to build cutlass_ext. Its output is above.")


def check_loads(library: Path) -> None:
    """Linking is no proof: the compiler's libstdc++ may be newer than the one Python loads."""
    import torch

    try:
        torch.ops.load_library(str(library))
    except OSError as error:
        raise SystemExit(
            f"cutlass_ext was built, but does not load: {error.__cause__ or error}. "
            "Set CXX to a compiler that matches this environment's C++ library."
        ) from error


class CMakeBuild(build_ext):
    def get_ext_filename(self, fullname: str) -> str:
        """The library does not use Python's API, so its name carries no interpreter tag."""
        return os.path.join(*fullname.split(".")) + ".so"

    def build_extension(self, ext: Extension) -> None:
        variables = {**cmake_variables(), "CMAKE_MAKE_PROGRAM": find_tool("ninja")}
        definitions = [f"-D{name}={value}" for name, value in variables.items()]
        library = Path(self.get_ext_fullpath(ext.name)).resolve()
        package = library.parent
        # --fresh forgets the paths and compilers of an earlier build, but keeps its objects.
        cmake("--fresh", "-S", ROOT, "-B", BUILD_DIRECTORY, "-G", "Ninja", *definitions)
        cmake("--build", BUILD_DIRECTORY)
        cmake("--install", BUILD_DIRECTORY, "--component=operators", "--strip", "--prefix", package)
        check_loads(library)


# Without build isolation, pip does not check the build requirements.
if importlib.util.find_spec("setuptools.command.bdist_wheel") is None:
    raise SystemExit(f"cutlass_ext builds with setuptools 70.1 or later. {FIX}")

# setuptools never cleans its staging directory, so a lasting one would ship deleted modules.
with tempfile.TemporaryDirectory() as staging:
    setup(
        ext_modules=[Extension("cutlass_ext._ops", sources=[])],
        cmdclass={"build_ext": CMakeBuild},
        options={"build": {"build_base": staging}, "bdist_wheel": {"py_limited_api": "cp310"}},
    )
