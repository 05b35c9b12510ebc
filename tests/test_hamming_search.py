"""The example that searches binary codes."""

import sys

import torch
from examples import hamming_search


def test_distances_count_the_signs_that_differ(device):
    # Integers, so that rounding decides no sign.
    vectors, projections = torch.randint(-9, 10, (2, 64, 16), device=device).float()
    signs = vectors @ projections.T > 0
    expected = (signs[:5, None] != signs).sum(2)
    codes = hamming_search.encode(vectors, projections)
    distances, indices = hamming_search.search(codes[:5], codes, 3)
    assert torch.equal(distances.long(), expected.sort().values[:, :3])
    assert torch.equal(distances.long(), expected.gather(1, indices))


def test_queries_find_their_items(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["hamming_search.py", "--items=2000", "--queries=20"])
    hamming_search.main()
    assert "20 of 20 queries" in capsys.readouterr().out
