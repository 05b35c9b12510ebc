"""Random normal operands, carved from one buffer per dtype so that a case costs no generation."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import torch

REAL_DTYPES = {
    "f16": torch.float16,
    "bf16": torch.bfloat16,
    "f32": torch.float32,
    "tf32": torch.float32,
    "f64": torch.float64,
    "int8": torch.int8,
    "fp8": torch.float8_e4m3fn,
}
DTYPES = REAL_DTYPES | {"c64": torch.complex64, "c128": torch.complex128}

INT8_DEVIATION = 32
_ALIGNMENT = 512  # In elements: no worse than PyTorch's allocator.


@contextmanager
def allow_tf32(allowed: bool) -> Iterator[None]:
    before = torch.backends.cuda.matmul.allow_tf32
    torch.backends.cuda.matmul.allow_tf32 = allowed
    try:
        yield
    finally:
        torch.backends.cuda.matmul.allow_tf32 = before


def random_normal(shape: Sequence[int], dtype: torch.dtype, device: str) -> torch.Tensor:
    if dtype == torch.uint8:  # Packed values, of which every bit is random.
        return torch.randint(256, shape, dtype=dtype, device=device)
    values = torch.randn(shape, dtype=dtype if dtype.itemsize > 4 else None, device=device)
    if dtype == torch.int8:
        values.mul_(INT8_DEVIATION).round_().clamp_(-128, 127)
    return values.to(dtype)


class Operand(NamedTuple):
    shape: tuple[int, ...]
    dtype: torch.dtype
    column_major: bool = False

    @property
    def bytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize


class InputPool:
    def __init__(self, device: str) -> None:
        self._device = device
        self._buffers: dict[torch.dtype, torch.Tensor] = {}

    def carve(self, operands: Sequence[Operand], sets: int) -> list[tuple[torch.Tensor, ...]]:
        """`sets` tuples of tensors, of which no two overlap."""
        used = {operand.dtype: 0 for operand in operands}
        starts = []
        for operand in operands:
            starts.append(used[operand.dtype])
            used[operand.dtype] += sets * _pitch(operand)
        columns = [
            _views(self._buffer(operand.dtype, used[operand.dtype])[start:], operand, sets)
            for operand, start in zip(operands, starts, strict=True)
        ]
        return list(zip(*columns, strict=True))

    def _buffer(self, dtype: torch.dtype, elements: int) -> torch.Tensor:
        if dtype not in self._buffers or self._buffers[dtype].numel() < elements:
            self._buffers[dtype] = random_normal([1 << elements.bit_length()], dtype, self._device)
        return self._buffers[dtype]


def _pitch(operand: Operand) -> int:
    return math.ceil(math.prod(operand.shape) / _ALIGNMENT) * _ALIGNMENT


def _views(buffer: torch.Tensor, operand: Operand, sets: int) -> Sequence[torch.Tensor]:
    shape = operand.shape
    stored = (*shape[:-2], shape[-1], shape[-2]) if operand.column_major else shape
    strides = [math.prod(stored[dim + 1 :]) for dim in range(len(stored))]
    stacked = buffer.as_strided((sets, *stored), (_pitch(operand), *strides))
    return (stacked.mT if operand.column_major else stacked).unbind()
