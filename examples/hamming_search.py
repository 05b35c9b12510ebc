"""Finds the nearest neighbours of vectors by the Hamming distance between their binary codes.

A code holds the signs of a vector's random projections, so the share of bits in which two codes
differ estimates the angle between the vectors.
"""

import argparse

import torch
from torch import Tensor

import cutlass_ext

DIMENSIONS = 128
NOISE = 0.5  # Between a query and the item it was made from, relative to the item's length.


def encode(vectors: Tensor, projections: Tensor) -> Tensor:
    """One uint8 row for each vector, with a bit for each row of `projections`."""
    bits = (cutlass_ext.linear(vectors, projections) > 0).unflatten(1, (-1, 8))
    places = torch.arange(8, dtype=torch.uint8, device=vectors.device)
    return torch.sum(bits.to(torch.uint8) << places, 2, dtype=torch.uint8)


def search(queries: Tensor, items: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """The distances and indices of the `count` codes nearest to each query, nearest first."""
    distances, indices = cutlass_ext.gemm_binary(queries, items).topk(count, largest=False)
    return distances, indices


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--items", type=int, default=100_000)
    parser.add_argument("--queries", type=int, default=256)
    parser.add_argument("--code-bytes", type=int, default=32)
    options = parser.parse_args()
    if options.items < 2 or min(options.queries, options.code_bytes) < 1:
        parser.error("expected at least 2 items, 1 query and 1 byte in a code")
    device = "cuda" if torch.cuda.is_available() else "cpu"

    torch.manual_seed(0)
    items = torch.randn(options.items, DIMENSIONS, device=device)
    sources = torch.randint(options.items, (options.queries,), device=device)
    queries = items[sources] + NOISE * torch.randn(options.queries, DIMENSIONS, device=device)
    projections = torch.randn(8 * options.code_bytes, DIMENSIONS, device=device)

    distances, indices = search(encode(queries, projections), encode(items, projections), 2)
    found = int((indices[:, 0] == sources).sum())
    nearest, second = distances.float().mean(0).tolist()
    print(f"Searched {options.items} codes of {len(projections)} bits on {device}.")
    print(f"{found} of {options.queries} queries found the item they were made from.")
    print(f"Mean distance: {nearest:.1f} bits to the nearest code, {second:.1f} to the next.")


if __name__ == "__main__":
    main()
