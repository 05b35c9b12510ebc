"""The error of float32, TF32 and fp8 products against float64, beside PyTorch's."""

import argparse
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

import cutlass_ext
from cutlass_ext._measuring.inputs import allow_tf32


def _wide_range(shape: Sequence[int], device: str) -> Tensor:
    exponents = torch.randint(-40, 41, tuple(shape), device=device)
    return torch.randn(shape, device=device) * torch.exp2(exponents.float())


DISTRIBUTIONS: dict[str, Callable[[Sequence[int], str], Tensor]] = {
    "normal": lambda shape, device: torch.randn(shape, device=device),
    "positive": lambda shape, device: torch.rand(shape, device=device),
    "wide": _wide_range,
}


class Error(NamedTuple):
    norm: float  # Relative to the norm of the exact product.
    element: float  # The worst one, relative to |a| @ |b|.


def product_error(result: Tensor, a: Tensor, b: Tensor) -> Error:
    a, b = a.double(), b.double()
    exact = a @ b
    difference = result.double() - exact
    magnitude = (a.abs() @ b.abs()).clamp_min(torch.finfo(torch.float64).tiny)
    return Error(
        norm=(difference.norm() / exact.norm()).item(),
        element=(difference.abs() / magnitude).max().item(),
    )


def float32_errors(a: Tensor, b: Tensor) -> tuple[Error, Error]:
    """Ours and that of `torch.mm`."""
    return product_error(cutlass_ext.gemm(a, b), a, b), product_error(torch.mm(a, b), a, b)


def fp8_errors(a: Tensor, b: Tensor) -> tuple[Error, Error]:
    """Ours and that of `torch._scaled_mm`, in float32, so that no rounding hides the sums'."""
    one = torch.ones((), device=a.device)
    ours = cutlass_ext.gemm(a, b, out_dtype=torch.float32)
    peer = torch._scaled_mm(a, b, one, one, out_dtype=torch.float32)
    return product_error(ours, a, b), product_error(peer, a, b)


def _comparisons(a: Tensor, b: Tensor, distribution: str) -> Iterator[tuple[str, Error, Error]]:
    for name, tf32 in (("float32", False), ("TF32", True)):
        with allow_tf32(tf32):
            errors = float32_errors(a, b)
        yield name, *errors
    if distribution != "wide":  # Beyond the range of fp8.
        yield "fp8 e4m3", *fp8_errors(a.to(torch.float8_e4m3fn), b.to(torch.float8_e4m3fn))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.accuracy", description=__doc__)
    parser.add_argument("--size", type=int, default=2048, help="M and N, a multiple of 16")
    parser.add_argument(
        "--k", type=int, nargs="+", default=[64, 4096, 65536], help="multiples of 16"
    )
    options = parser.parse_args()
    device = "cuda" if torch.cuda.is_available() else "cpu"
    torch.manual_seed(0)

    card = torch.cuda.get_device_name() if device == "cuda" else "CPU"
    print(f"{card}, PyTorch {torch.__version__}, M = N = {options.size}\n")
    print("| Type | Data | K | Norm, ours | Norm, PyTorch | Element, ours | Element, PyTorch |")
    print("| --- " * 7 + "|")
    rows = []
    for distribution, draw in DISTRIBUTIONS.items():
        for k in options.k:
            a, b = draw((options.size, k), device), draw((options.size, k), device).T
            for name, ours, peer in _comparisons(a, b, distribution):
                errors = (ours.norm, peer.norm, ours.element, peer.element)
                rows.append([name, distribution, str(k), *(f"{error:.1e}" for error in errors)])
    for row in sorted(rows, key=lambda row: row[0].lower()):
        print(f"| {' | '.join(row)} |")


if __name__ == "__main__":
    main()
