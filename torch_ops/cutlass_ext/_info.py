"""`python -m cutlass_ext info`: the build and the machine, for a bug report."""

import importlib.metadata
import os
import platform
import subprocess
from collections import Counter

import torch

from cutlass_ext._library import LIBRARY

# By name, since the report is meant to be published.
_VARIABLES = (
    "CUDA_VISIBLE_DEVICES",
    "CUDA_LAUNCH_BLOCKING",
    "CUDA_MODULE_LOADING",
    "PYTORCH_ALLOC_CONF",
    "PYTORCH_CUDA_ALLOC_CONF",
    "TORCH_ALLOW_TF32_CUBLAS_OVERRIDE",
    "TORCH_CUDA_ARCH_LIST",
)


def describe_installation() -> str:
    gpus = range(torch.cuda.device_count() if torch.cuda.is_available() else 0)
    facts = {
        "cutlass_ext": _version(),
        "Library": LIBRARY,
        "PyTorch": torch.__version__,
        "PyTorch's CUDA": torch.version.cuda or "none",
        "Python": platform.python_version(),
        "System": platform.platform(),
        "Driver": _driver(),
        "GPUs": len(gpus),
    }
    if torch.version.cuda:
        facts["Built for"] = ", ".join(
            f"sm_{each}" for each in torch.ops.cutlass_ext._architectures()
        )
    for index in gpus:
        facts[f"GPU {index}"] = _gpu(index)
        facts[f"GPU {index} kernels"] = _kernels(index)
    facts |= {name: os.environ[name] for name in _VARIABLES if name in os.environ}
    return "\n".join(f"{name}: {value}" for name, value in facts.items())


def _version() -> str:
    try:
        return importlib.metadata.version("cutlass_ext")
    except importlib.metadata.PackageNotFoundError:
        return "not installed by pip"


def _driver() -> str:
    query = ["nvidia-smi", "--query-gpu=driver_version", "--format=csv,noheader"]
    try:
        return subprocess.check_output(query, text=True, timeout=10).partition("\n")[0]
    except (OSError, subprocess.SubprocessError):
        return "none that nvidia-smi reports"


def _gpu(index: int) -> str:
    gpu = torch.cuda.get_device_properties(index)
    return (
        f"{gpu.name}, compute capability {gpu.major}.{gpu.minor}, "
        f"{gpu.multi_processor_count} multiprocessors, {gpu.total_memory / 2**30:.0f} GiB"
    )


def _kernels(index: int) -> str:
    """How many of each template run there. A build for another GPU shows here."""
    try:
        with torch.cuda.device(index):
            names = torch.ops.cutlass_ext._kernel_names()
    except RuntimeError as error:
        return str(error).partition("\n")[0]
    templates = Counter(name.partition("_")[0] for name in names)
    return ", ".join(f"{count} {template}" for template, count in templates.items())
