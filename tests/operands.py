"""Operand types, random values, and tensors that lie in poisoned memory."""

import math
from dataclasses import dataclass

import pytest
import torch

F16, BF16, F32, F64 = torch.float16, torch.bfloat16, torch.float32, torch.float64
E4M3, E5M2 = torch.float8_e4m3fn, torch.float8_e5m2
INT8, INT32 = torch.int8, torch.int32

LAYOUTS = ("rc", "rr", "cr", "cc")
ACTIVATIONS = ("none", "relu", "gelu", "gelu_tanh", "silu")

# NaN in every floating type, so a stray read shows in the result as a stray write does outside.
POISON = 0xFF
GUARD_ELEMENTS = 512


@dataclass(frozen=True)
class Kind:
    """A row of the table of supported types."""

    name: str
    a: torch.dtype
    b: torch.dtype
    results: tuple[torch.dtype, ...]  # The default comes first.
    devices: tuple[str, ...] = ("cpu", "cuda")
    always_scaled: bool = False
    tf32: bool = False

    @property
    def is_integer(self):
        return self.a == INT8 and not self.always_scaled

    @property
    def activations(self):
        if self.a.is_complex:
            return ("none",)
        return ("none", "relu") if self.is_integer else ACTIVATIONS


KINDS = {
    kind.name: kind
    for kind in (
        Kind("f16", F16, F16, (F16, F32)),
        Kind("bf16", BF16, BF16, (BF16, F32)),
        Kind("f32", F32, F32, (F32,)),
        Kind("tf32", F32, F32, (F32,), ("cuda",), tf32=True),
        Kind("int8", INT8, INT8, (INT32, INT8)),
        Kind("int8_scaled", INT8, INT8, (F32, F16, BF16, INT8), always_scaled=True),
        Kind("e4m3", E4M3, E4M3, (BF16, F16, F32)),
        Kind("e5m2", E5M2, E5M2, (BF16, F16, F32)),
        Kind("e4m3_e5m2", E4M3, E5M2, (BF16, F16, F32)),
        Kind("e5m2_e4m3", E5M2, E4M3, (BF16, F16, F32)),
        Kind("f64", F64, F64, (F64,)),
        Kind("c64", torch.complex64, torch.complex64, (torch.complex64,)),
        Kind("c128", torch.complex128, torch.complex128, (torch.complex128,)),
        Kind("f16_int8", F16, INT8, (F16, F32)),
        Kind("bf16_int8", BF16, INT8, (BF16, F32)),
    )
}


def for_kinds(*names, devices=("cpu", "cuda")):
    """Gives a test each `kind` (by default, all) on each `device` that supports it."""
    return pytest.mark.parametrize(
        ("device", "kind"),
        [
            pytest.param(
                device,
                KINDS[name],
                id=f"{device}-{name}",
                marks=[pytest.mark.cuda] if device == "cuda" else [],
            )
            for name in names or KINDS
            for device in KINDS[name].devices
            if device in devices
        ],
    )


# One kind for each way of reading operands: by element size, and split or not.
MAIN_KINDS = ("bf16", "f32", "tf32", "int8", "e4m3", "f64", "bf16_int8")
# For the rules that complex products, which copy operands, implement anew.
MAIN_AND_COMPLEX_KINDS = (*MAIN_KINDS, "c64")


def random_values(shape, dtype, device, integer_limit=128):
    if not (dtype.is_floating_point or dtype.is_complex):
        return torch.randint(-integer_limit, integer_limit, shape, dtype=dtype, device=device)
    return torch.randn(shape, dtype=F32 if dtype.itemsize == 1 else dtype, device=device).to(dtype)


# For the length of a row: its pitch, the step between its elements, and the start of the first.
PLACEMENTS = {
    "bare": lambda length: (length, 1, 0),  # Without guards, for tools that watch allocations.
    "packed": lambda length: (length, 1, GUARD_ELEMENTS),
    "padded": lambda length: (length // 16 * 16 + 32, 1, GUARD_ELEMENTS),
    "offset": lambda length: (length // 16 * 16 + 32, 1, GUARD_ELEMENTS + 3),
    "unaligned": lambda length: ((length + 1) | 1, 1, GUARD_ELEMENTS + 3),
    "strided": lambda length: (3 * length + 16, 3, GUARD_ELEMENTS),
}


def poisoned(shape, dtype, device, order="r", placement="packed"):
    """A row- ("r") or column-major ("c") view of a buffer that holds only poison.

    `placement` is a key of PLACEMENTS, or a function like its values.
    """
    if order == "c" and len(shape) > 1:
        return poisoned((*shape[:-2], shape[-1], shape[-2]), dtype, device, "r", placement).mT
    *outer, length = shape or (1,)
    pitch, step, start = PLACEMENTS.get(placement, placement)(length)
    strides = [pitch * math.prod(outer[dim + 1 :]) for dim in range(len(outer))] + [step]
    elements = math.prod(outer) * pitch + 2 * start
    buffer = torch.full((elements * dtype.itemsize,), POISON, dtype=torch.uint8, device=device)
    return buffer.view(dtype).as_strided(shape, strides[: len(shape)], start)


def place(values, order="r", placement="packed"):
    return poisoned(values.shape, values.dtype, values.device, order, placement).copy_(values)


def _whole_buffer(tensor):
    return torch.empty(0, dtype=torch.uint8, device=tensor.device).set_(tensor.untyped_storage())


def moved(tensor, device):
    """The same view of a copy of the whole buffer. Launches no kernel."""
    buffer = _whole_buffer(tensor).to(device, copy=True).view(tensor.dtype)
    return buffer.as_strided(tensor.shape, tensor.stride(), tensor.storage_offset())


def stray_writes(view):
    """For each byte of the buffer, whether it lies outside the view and has lost its poison."""
    size = view.dtype.itemsize
    changed = _whole_buffer(view) != POISON
    byte_strides = [stride * size for stride in view.stride()]
    changed.as_strided(
        (*view.shape, size), (*byte_strides, 1), view.storage_offset() * size
    ).zero_()
    return changed


def assert_guards_intact(view, describe=str):
    changed, size = stray_writes(view), view.dtype.itemsize
    if changed.any():
        offsets = (changed.nonzero().flatten() // size - view.storage_offset()).unique()
        pytest.fail(
            f"{len(offsets)} elements outside a result of shape {tuple(view.shape)} and strides "
            f"{view.stride()} were written, at offsets {offsets[:8].tolist()}...\n{describe()}"
        )
