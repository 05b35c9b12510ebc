import os
import sys
import uuid
from pathlib import Path

import pytest
import torch

# The benchmarks and the examples are tested too, and are not installed.
sys.path.append(str(Path(__file__).parent.parent))
pytest.register_assert_rewrite("calls", "operands", "reference")

MARKERS = {
    "cuda": "needs a GPU",
    "compile": "runs Inductor, which takes many seconds",
    "large": "needs several gigabytes of GPU memory",
    "stress": "keeps the GPU busy for seconds",
    "exclusive": "depends on timing, so no other process may use the GPU",
}


def pytest_addoption(parser):
    parser.addoption(
        "--seeds", default="0:500", metavar="FIRST:STOP", help="the cases of test_properties.py"
    )


def pytest_configure(config):
    for name, meaning in MARKERS.items():
        config.addinivalue_line("markers", f"{name}: {meaning}")
    if "PYTEST_XDIST_WORKER" in os.environ:
        torch.set_num_threads(1)


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda") and not torch.cuda.is_available():
        pytest.skip(MARKERS["cuda"])
    if item.get_closest_marker("exclusive") and "PYTEST_XDIST_WORKER" in os.environ:
        pytest.skip(MARKERS["exclusive"])


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def device(request):
    return request.param


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture
def memory_returned_to_other_processes():
    yield
    torch.cuda.empty_cache()


@pytest.fixture
def fresh_compiler():
    """Without it a test could pass on a graph that an earlier version left on the disk."""
    torch.compiler.reset()
    with torch.compiler.config.patch(cache_key_tag=uuid.uuid4().hex):
        yield
    torch.compiler.reset()
