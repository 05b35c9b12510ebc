"""Loading the compiled library."""

import re

import pytest
import torch

from cutlass_ext import _library


def test_another_pytorch_than_the_builds_is_refused(monkeypatch):
    built = str(torch.__version__)
    monkeypatch.setattr(torch, "__version__", "1.2.3")
    with pytest.raises(ImportError, match=rf"{re.escape(built)}.*1\.2\.3.*pip install"):
        _library.load_operators()


def test_a_missing_library_is_reported_with_the_fix(monkeypatch, tmp_path):
    monkeypatch.setattr(_library, "LIBRARY", tmp_path / "missing.so")
    with pytest.raises(ImportError, match=r"not been built.*pip install"):
        _library.load_operators()


def test_a_library_that_does_not_load_is_reported_with_the_fix(monkeypatch, tmp_path):
    library = tmp_path / "broken.so"
    library.write_text(f"cutlass_ext built for PyTorch {torch.__version__}\0")
    monkeypatch.setattr(_library, "LIBRARY", library)
    with pytest.raises(ImportError, match=r"does not load.*broken\.so.*pip install"):
        _library.load_operators()
