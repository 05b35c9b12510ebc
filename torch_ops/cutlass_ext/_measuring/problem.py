"""The sizes, type and layout of a product, and how they are written."""

from dataclasses import dataclass

LAYOUTS = ("rc", "rr", "cr", "cc")

Shape = tuple[int, ...]  # m, n, k and optionally the batch.


def parse_shape(text: str) -> Shape:
    """Reads `MxNxK` or `BATCH*MxNxK`."""
    batch, _, extents = text.rpartition("*")
    m, n, k = map(int, extents.split("x"))
    return m, n, k, int(batch or 0)


@dataclass(frozen=True)
class Problem:
    m: int
    n: int
    k: int
    batch: int = 0  # 0 for plain matrices.
    dtype: str = "bf16"
    layout: str = "rc"  # Of a and b: row- or column-major.

    @property
    def shape(self) -> str:
        batch = f"{self.batch}*" if self.batch else ""
        return f"{batch}{self.m}x{self.n}x{self.k}"

    def __str__(self) -> str:
        return f"{self.shape} {self.dtype} {self.layout}"
