"""A call of any operator for each seed, with random types, shapes, layouts and epilogue."""

import math
import random
from collections.abc import Callable
from dataclasses import dataclass

import torch

import cutlass_ext
from calls import FULL_EPILOGUE, random_call
from cutlass_ext._measuring.inputs import allow_tf32
from operands import E4M3, E5M2, F32, GUARD_ELEMENTS, INT8, INT32, KINDS, poisoned
from reference import Reference
from test_packed import FUNCTIONS, expected, operands

OPERATOR_WEIGHTS = {"gemm_into": 55, "gemm": 22, "linear": 13, "int4": 4, "xor": 3, "and": 3}

# The weight of each regime, and the ranges of its m, n and k.
REGIMES = {
    "tiny": (15, [(1, 20)] * 3),
    "any": (40, [(1, 3000)] * 3),
    "large": (15, [(200, 4000)] * 3),
    "skinny": (12, [(1, 20), (200, 20000), (16, 5000)]),
    "shallow": (8, [(100, 4000), (100, 4000), (1, 140)]),
    "deep": (10, [(1, 150), (1, 150), (2000, 300000)]),
}
# Of one tensor, counted as if no element were under 4 bytes.
MAX_BYTES = {"cpu": 1 << 20, "cuda": 1 << 25}


@dataclass(frozen=True)
class Outcome:
    result: torch.Tensor
    dtype: torch.dtype
    reference: Reference
    describe: Callable[[], str]
    is_guarded: bool = False


class Draws(random.Random):
    def __init__(self, seed, device):
        super().__init__(seed)
        self.device = device
        # Independent draws would rarely align every tensor, which the fastest paths need.
        self.is_aligned = self.chance(0.4)

    def chance(self, probability):
        return self.random() < probability

    def weighted(self, weights):
        return self.choices(list(weights), list(weights.values()))[0]

    def extent(self, low, high):
        extent = int(low * ((high + 1) / low) ** self.random())
        if self.chance(0.2) and extent > 16:  # At the edge of a tile.
            extent = (1 << extent.bit_length() - 1) + self.choice((-1, 0, 1))
        return 0 if self.chance(0.01) else extent

    def shape(self, dtype, batches=()):
        regime = self.weighted({name: weight for name, (weight, _) in REGIMES.items()})
        m, n, k = (self.extent(*limits) for limits in REGIMES[regime][1])
        shape = [m, n, k] if self.chance(0.5) else [n, m, k]
        limit = MAX_BYTES[self.device] // max(dtype.itemsize, 4)
        limit //= math.prod(size or 1 for size in batches)
        while math.prod(sorted(shape)[1:]) > limit:
            largest_two = sorted(range(3), key=shape.__getitem__)[1:]
            halved = self.choice([dim for dim in largest_two if shape[dim] > 1])
            shape[halved] //= 2
        if self.is_aligned:
            shape = [size - size % 16 if size > 16 else size for size in shape]
        return shape

    def batches(self):
        """The leading dimensions of a and of b, which broadcast."""
        rank = self.weighted({0: 60, 1: 22, 2: 12, 3: 6})
        full = [self.extent(1, 300 if rank == 1 else 5) for _ in range(rank)]

        def part():
            sizes = tuple(1 if self.chance(0.2) else size for size in full)
            return sizes[self.randint(0, rank) :] if self.chance(0.3) else sizes

        return part(), part()

    def poisoned(self, shape, dtype):
        """A view with a random order of dimensions, gaps and offset, inside guard bands."""
        order = list(range(len(shape)))
        if self.chance(0.1):
            self.shuffle(order)
        elif self.chance(0.4):
            order[-2:] = reversed(order[-2:])
        sizes = [shape[dim] for dim in order]
        unit = 16 // dtype.itemsize if self.is_aligned or self.chance(0.3) else 1
        step = 1 if self.is_aligned else self.weighted({1: 85, 2: 10, 3: 5})
        gap, offset = (unit * self.choice((0, 0, self.randint(1, 9))) for _ in range(2))
        if sizes[-1] < 16 and math.prod(sizes) > 1 << 18:
            unit, gap = 1, 0  # Or the gaps would take gigabytes.

        def placement(length):
            return math.ceil(length * step / unit) * unit + gap, step, GUARD_ELEMENTS + offset

        allocated = list(sizes)
        if len(sizes) > 2 and self.chance(0.3):  # A gap between batches.
            allocated[self.randrange(1, len(sizes) - 1)] += 1
        view = poisoned(allocated, dtype, self.device, "r", placement)[tuple(map(slice, sizes))]
        return view.permute([order.index(dim) for dim in range(len(order))])

    def placed(self, values):
        return self.poisoned(values.shape, values.dtype).copy_(values)

    def narrowed(self, tensor, probability):
        """With some dimensions cut to one element."""
        return tensor[tuple(slice(1 if self.chance(probability) else None) for _ in tensor.shape)]

    def repeating(self, operand):
        """With strides of 0, or with rows that overlap."""
        if operand.numel() == 0 or self.chance(0.7):
            return self.narrowed(operand, 0.5).expand(operand.shape)
        strides = [self.randint(0, stride) for stride in operand.contiguous().stride()]
        return operand.contiguous().as_strided(operand.shape, strides)


def without_leading_ones(tensor):
    while tensor.shape[:1] == (1,):
        tensor = tensor[0]
    return tensor


def with_random_epilogue(draw, call):
    """Other types, shapes and values for the parts that the call has."""
    kind, changes = call.kind, {}
    if call.alpha != 1:
        for name in ("alpha", "beta"):
            number = draw.randint(-4, 4) if kind.is_integer else draw.uniform(-2, 2)
            if kind.a.is_complex and draw.chance(0.5):
                number += draw.uniform(-2, 2) * 1j
            changes[name] = draw.choice((0, 1, number, number, number, number))
    if call.c is not None and draw.chance(0.4):
        changes["c"] = draw.narrowed(call.c, 0.5)
    if call.bias is not None and not kind.is_integer:
        dtype = draw.choice([F32, call.out_dtype] + [kind.a] * kind.a.is_floating_point)
        changes["bias"] = (call.bias if dtype.is_complex else call.bias.real).to(dtype)
    if call.scale_a is not None:
        changes |= {name: draw.narrowed(call.tensors[name], 0.3) for name in ("scale_a", "scale_b")}
        if draw.chance(0.3):
            changes[draw.choice(("scale_a", "scale_b"))] = None
    return call.but(**changes)


def with_random_layouts(draw, call):
    tensors = {name: draw.placed(tensor) for name, tensor in call.tensors.items()}
    # Never both: the tolerance counts on terms of random sign.
    if draw.chance(0.1):
        name = draw.choice("ab")
        tensors[name] = draw.repeating(tensors[name])
    for name, tensor in tensors.items():
        if tensor.is_complex() and draw.chance(0.25):
            tensors[name] = tensor.conj()
        elif tensor.dtype.itemsize > 1 and tensor.dtype != INT32 and draw.chance(0.03):
            tensors[name] = torch._neg_view(tensor)
    return call.but(**tensors)


def draw_call(draw, is_linear):
    """In matrix form, and the dimensions of its result that vector operands drop."""
    kinds = [kind for kind in KINDS.values() if not (is_linear and kind.always_scaled)]
    # The four pairings of fp8 share their kernels.
    kind = draw.choices(kinds, [1 if kind.a in (E4M3, E5M2) else 3 for kind in kinds])[0]
    a_batches, b_batches = draw.batches()
    b_batches = () if is_linear else b_batches
    m, n, k = draw.shape(kind.a, torch.broadcast_shapes(a_batches, b_batches))
    dropped = []
    if not b_batches and not is_linear and draw.chance(0.06):
        n, dropped = 1, [-1]
    if not a_batches and draw.chance(0.06):
        m, dropped = 1, [-2, *dropped]
    parts = ("bias",) if is_linear else FULL_EPILOGUE
    is_plain = draw.chance(0.2)
    call = random_call(
        kind,
        draw.device,
        (m, n, k),
        placement="bare",
        batches=(a_batches, b_batches),
        epilogue=[part for part in parts if not is_plain and draw.chance(0.5)],
        activation="none" if is_plain else draw.choice(kind.activations),
        out_dtype=None if is_linear else draw.choice(kind.results),
    )
    call = with_random_epilogue(draw, call)
    if kind.a.is_floating_point and kind.b == INT8 and call.scale_b is None:
        call.a.div_(32)  # Or deep sums would overflow float16.
    return with_random_layouts(draw, call), dropped


def poison_the_next_result(reference, dtype):
    """The allocator is likely to hand the same block out again."""
    poisoned(reference.expected.shape, dtype, reference.expected.device, placement="bare")


def run_product(draw, operator):
    call, dropped = draw_call(draw, operator == "linear")
    reference = call.reference

    def as_given(tensor):
        return tensor.squeeze(dropped) if dropped else tensor

    given = {"a": call.a[0] if -2 in dropped else call.a}
    given["b"] = call.b[:, 0] if -1 in dropped else call.b
    if call.c is not None:
        c = draw.poisoned(call.c.shape, call.out_dtype) if call.beta == 0 else call.c
        given["c"] = without_leading_ones(as_given(c))
    for name in ("scale_a", "scale_b"):
        if name in call.tensors and draw.chance(0.5):
            given[name] = without_leading_ones(call.tensors[name])

    shape = reference.expected.shape
    if operator == "gemm_into":
        result = draw.poisoned(shape, call.out_dtype)
        out = as_given(result)
        if call.c is not None and draw.chance(0.3):
            result.copy_(call.c)
            given["c"] = out
        given = call.but(**given)
        given.run_into(out)
    else:
        given = call.but(**given)
        poison_the_next_result(reference, call.out_dtype)
        if operator == "gemm":
            out = given.run()
        else:
            with allow_tf32(call.kind.tf32):
                out = cutlass_ext.linear(given.a, given.b.T, given.bias, activation=call.activation)
        assert out.is_contiguous()
        assert out.shape == as_given(reference.expected).shape
        result = out.view(shape)

    def describe():
        return f"{operator}: {given.describe(out)}"

    return Outcome(result, call.out_dtype, reference, describe, operator == "gemm_into")


def run_packed_product(draw, name):
    m, n, k = draw.shape(torch.uint8)
    pair = list(map(draw.placed, operands(m, n, math.ceil(k / 4), draw.device)))
    if draw.chance(0.1):
        index = draw.randrange(2)
        pair[index] = draw.repeating(pair[index])
    reference = Reference(expected(name, *pair))
    poison_the_next_result(reference, INT32)
    result = FUNCTIONS[name](*pair)
    assert result.is_contiguous()
    views = [f"{tuple(x.shape)}:{x.stride()}+{x.storage_offset()}" for x in pair]
    return Outcome(result, INT32, reference, f"{name}: {views}".__str__)


def run_case(seed, device):
    """Enqueues the call and its reference, without waiting for either."""
    torch.manual_seed(seed)
    draw = Draws(seed, device)
    operator = draw.weighted(OPERATOR_WEIGHTS)
    return (run_packed_product if operator in FUNCTIONS else run_product)(draw, operator)
