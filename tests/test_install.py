"""Packaging, with a one-line library in place of ours. scripts/test_install does it in full."""

import email
import shutil
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest
import torch
from torch.utils.cpp_extension import CUDA_HOME

pytest.importorskip("setuptools", minversion="70.1")

ROOT = Path(__file__).parent.parent
FILES = ["CHANGELOG.md", "CMakeLists.txt", "MANIFEST.in", "README.md", "pyproject.toml", "setup.py"]
DIRECTORIES = ["benchmarks", "cmake", "csrc", "docs", "examples", "scripts", "tests", "torch_ops"]
FIX = "pip install --no-build-isolation --no-cache-dir"
HIDE_TORCH = "sys.modules['torch'] = None"
STAND_IN = """
cmake_minimum_required(VERSION 3.25)
project(stand_in LANGUAGES CXX)
add_library(_ops MODULE ops.cpp)
set_target_properties(_ops PROPERTIES PREFIX "")
install(TARGETS _ops LIBRARY DESTINATION . COMPONENT operators)
"""


@pytest.fixture
def source(tmp_path):
    copy = tmp_path / "source"
    built = shutil.ignore_patterns("*.so", "*.egg-info", "__pycache__")
    for name in DIRECTORIES:
        shutil.copytree(ROOT / name, copy / name, ignore=built)
    for name in FILES:
        shutil.copy(ROOT / name, copy)
    return copy


@pytest.fixture
def quick_source(source):
    if torch.version.cuda and CUDA_HOME is None:
        pytest.skip("needs the CUDA toolkit")
    (source / "CMakeLists.txt").write_text(STAND_IN)
    (source / "ops.cpp").write_text("int value = 0;")
    return source


def call_backend(source, hook, preamble=""):
    """Calls a hook as pip does, and returns the path of what it made."""
    code = f"import sys\n{preamble}\nimport setuptools.build_meta as b\nprint(b.{hook}('..'))"
    result = subprocess.run(
        [sys.executable, "-c", code], cwd=source, capture_output=True, text=True
    )
    if result.returncode != 0:
        raise RuntimeError(result.stderr)
    return source.parent / result.stdout.splitlines()[-1]


def files_in(directory):
    return {str(path.relative_to(directory)) for path in directory.rglob("*") if path.is_file()}


def test_the_sdist_needs_no_pytorch_and_holds_every_source(source):
    expected = files_in(source)
    with tarfile.open(call_backend(source, "build_sdist", HIDE_TORCH)) as sdist:
        assert expected <= {name.partition("/")[2] for name in sdist.getnames()}


def test_pip_is_given_no_reason_to_replace_pytorch(source):
    metadata = call_backend(source, "prepare_metadata_for_build_wheel", HIDE_TORCH) / "METADATA"
    requirements = email.message_from_string(metadata.read_text()).get_all("Requires-Dist")
    assert not [each for each in requirements if each.startswith(("torch", "timm"))]


@pytest.mark.parametrize(
    ("hook", "preamble", "message"),
    [
        ("build_wheel", HIDE_TORCH, f"cannot see it.*{FIX}"),
        ("build_editable", HIDE_TORCH, f"cannot see it.*{FIX}"),
        ("build_wheel", "sys.modules['setuptools.command.bdist_wheel'] = None", f"70.1.*{FIX}"),
        ("build_wheel", "import shutil; shutil.which = lambda *_, **__: None", f"ninja.*{FIX}"),
        (
            "build_wheel",
            "import torch; torch.__version__ = type(torch.__version__)('2.9.1')",
            "PyTorch is 2.9.1, expected 2.11 or later",
        ),
    ],
    ids=["isolated", "isolated-editable", "old-setuptools", "no-tools", "old-pytorch"],
)
def test_a_build_that_cannot_succeed_stops_with_the_fix(quick_source, hook, preamble, message):
    with pytest.raises(RuntimeError, match=message):
        call_backend(quick_source, hook, preamble)


def test_a_library_that_does_not_load_is_not_packaged(quick_source):
    (quick_source / "ops.cpp").write_text("extern int missing; int value = missing;")
    with pytest.raises(RuntimeError, match=r"does not load.*undefined symbol: missing"):
        call_backend(quick_source, "build_wheel")


def test_the_wheel_holds_the_typed_package_and_nothing_of_an_earlier_build(quick_source):
    (quick_source / "torch_ops/cutlass_ext/deleted.py").touch()
    call_backend(quick_source, "build_wheel")
    moved = quick_source.rename(quick_source.with_name("moved"))
    (moved / "torch_ops/cutlass_ext/deleted.py").unlink()

    with zipfile.ZipFile(call_backend(moved, "build_wheel")) as wheel:
        shipped = {name for name in wheel.namelist() if ".dist-info/" not in name}
    package = files_in(moved / "torch_ops/cutlass_ext")
    assert shipped == {f"cutlass_ext/{name}" for name in [*package, "_ops.so", "py.typed"]}
