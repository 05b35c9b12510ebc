"""Runs each Python sample of the manual on its own: as written, or without a GPU on the CPU."""

import re
import runpy
import textwrap
from contextlib import contextmanager, nullcontext
from pathlib import Path

import pytest
import torch
import torch.distributed as dist
from torch.testing._internal.distributed.fake_pg import FakeStore

ROOT = Path(__file__).parent.parent
SAMPLE = re.compile(r"^ *```python\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)
OPTIONAL_PACKAGES = ("safetensors", "transformers")


def samples():
    for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))):
        text = page.read_text(encoding="utf-8")
        for match in SAMPLE.finditer(text):
            line = text.count("\n", 0, match.start()) + 1
            marks = [pytest.mark.compile] if "torch.compile(" in match[1] else []
            yield pytest.param(textwrap.dedent(match[1]), id=f"{page.name}:{line}", marks=marks)


@contextmanager
def first_of_two_ranks():
    """Stands in for torchrun. Its collectives do nothing: test_distributed.py has real ones."""
    dist.init_process_group("fake", store=FakeStore(), rank=0, world_size=2)
    try:
        yield
    finally:
        if dist.is_initialized():
            dist.destroy_process_group()


@pytest.mark.parametrize("code", list(samples()))
def test_the_sample_runs(code, tmp_path, monkeypatch):
    for package in OPTIONAL_PACKAGES:
        if re.search(rf"^(import|from) {package}\b", code, re.MULTILINE):
            pytest.importorskip(package)
    if not torch.cuda.is_available():
        code = code.replace('"cuda"', '"cpu"').replace(".cuda()", ".cpu()")
    monkeypatch.chdir(tmp_path)
    Path("sample.py").write_text(code, encoding="utf-8")
    with first_of_two_ranks() if "torch.distributed" in code else nullcontext():
        runpy.run_path(str(tmp_path / "sample.py"), run_name="__main__")
