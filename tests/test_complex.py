"""Complex products, which run as real ones on both devices."""

import itertools
import math
import random

import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

import cutlass_ext
from calls import FULL_EPILOGUE, call_on, random_call
from operands import F32, KINDS, LAYOUTS, PLACEMENTS, for_kinds, moved, random_values

for_complex_kinds = for_kinds("c64", "c128")

# Whose b, and whose a, is the one to expand.
TALL, WIDE = (90, 7, 72), (7, 90, 72)


def complex_plan(call, **options):
    return cutlass_ext.explain(**call.arguments, **options)["complex"]


@for_complex_kinds
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("shape", [TALL, WIDE], ids=str)
def test_conjugate_operands_and_complex_alpha(device, kind, layout, shape):
    call = random_call(kind, device, shape, layout=layout)
    for a, b in itertools.product((call.a, call.a.conj()), (call.b, call.b.conj())):
        for alpha in (1, -0.5, 0.3 - 7j):
            call.but(a=a, b=b, alpha=alpha).check()


@for_complex_kinds
@pytest.mark.parametrize("seed", range(40))
def test_random_calls(device, kind, seed):
    rng = random.Random(seed)
    call = random_call(
        kind,
        device,
        [rng.choice([1, 2, 9, 70]) for _ in range(3)],
        layout=rng.choice(LAYOUTS),
        placement=rng.choice(list(PLACEMENTS)),
        batches=rng.choice([((), ()), ((3,), ()), ((), (2,)), ((2, 1), (3,))]),
        epilogue=rng.sample(FULL_EPILOGUE, rng.randint(0, len(FULL_EPILOGUE))),
        c_order=rng.choice("rc"),
    )
    conjugated = {name: each.conj() for name, each in call.tensors.items() if rng.random() < 0.3}
    call = call.but(**conjugated, alpha=rng.choice([1, 2j]), beta=rng.choice([1, -2, 1 + 1j]))
    call.check_into(rng.choice("rc"), rng.choice(list(PLACEMENTS)))


@for_complex_kinds
@pytest.mark.parametrize("shape", [TALL, WIDE], ids=str)
def test_out_may_be_c_and_either_may_be_conjugate(device, kind, shape):
    call = random_call(kind, device, shape, epilogue=("c",))
    views = (torch.Tensor.detach, torch.conj)
    for beta, as_c, as_out in itertools.product((2, 1 - 2j), views, views):
        memory = moved(call.c, device)
        out = call.but(c=as_c(memory), beta=beta).run_into(as_out(memory))
        call.but(c=as_c(call.c), beta=beta).assert_right(out)


@for_complex_kinds
@pytest.mark.parametrize("shape", [TALL, WIDE, (1, 9, 8)], ids=str)
def test_linear(device, kind, shape):
    call = random_call(kind, device, shape, batches=((2,), ()))
    for dtype in (kind.a, F32):
        call = call.but(bias=random_values((shape[1],), dtype, device))
        for each in (call, call.but(a=call.a[0, 0])):
            each.assert_right(cutlass_ext.linear(each.a, each.b.T, each.bias))


@for_complex_kinds
def test_scales_are_not_read_with_alpha_zero(device, kind):
    call = random_call(kind, device, TALL, epilogue=("bias",)).but(alpha=0)
    call.assert_right(call.but(scale_a=torch.tensor(math.nan, device=device)).run())


@for_complex_kinds
def test_a_nan_stays_in_its_row_and_column(device, kind):
    call = random_call(kind, device, TALL)
    call.a[3, 5] = call.b[6, 2] = math.nan
    assert call.check().isnan().sum() == TALL[0] + TALL[1] - 1


@for_kinds("c64")
def test_alpha_does_not_overflow_an_operand(device, kind):
    call = random_call(kind, device, TALL)
    call.but(a=call.a * 1e-30, b=call.b * 1e30, alpha=1e20j).check()


@for_complex_kinds
def test_the_smaller_operand_is_expanded(device, kind):
    plain = {"expanded": "b", "copies_other": False, "fused": True, "pieces": 1}
    tall = random_call(kind, device, TALL, epilogue=("factors", "c", "bias"))
    assert complex_plan(tall) == complex_plan(tall.but(a=tall.a.conj())) == plain
    assert complex_plan(random_call(kind, device, WIDE)) == plain | {
        "expanded": "a",
        "fused": False,
    }


@for_kinds("c64")
def test_a_repeated_matrix_is_expanded_once(device, kind):
    a, b = (random_values((40, 40), kind.a, device).expand(3, -1, -1) for _ in range(2))
    call_on(kind, a, b, c=random_values((3, 40, 40), kind.a, device)).check()
    assert complex_plan(call_on(kind, a[0, :1], b[:1].expand(1 << 16, -1, -1)))["pieces"] == 1


@pytest.mark.parametrize(
    ("a_shape", "b_shape"),
    [((1, 1 << 22), (1 << 22, 1)), ((2100, 2), (2, 2100)), ((3, 2, 1 << 20), (3, 1 << 20, 2))],
    ids=["along K", "along M or N", "along a batch"],
)
def test_pieces(device, a_shape, b_shape):
    kind = KINDS["c128"]
    a, b = (random_values(shape, kind.a, device) for shape in (a_shape, b_shape))
    c = a.matmul(b)
    bias, scale = c.flatten(0, -2)[0].clone(), torch.rand(c.size(-2), 1, device=device)
    call = call_on(kind, a, b, c=c, bias=bias, beta=2)
    for each in (call.but(beta=1j, scale_a=scale), call):
        each.assert_right(each.but(c=(out := c.clone())).run_into(out))
    assert complex_plan(call.but(beta=1j))["pieces"] > 1


@pytest.mark.parametrize("conjugate", [False, True])
def test_gradients_of_every_argument(device, conjugate):
    def function(*inputs):
        inputs = [tensor.conj() for tensor in inputs] if conjugate else inputs
        return cutlass_ext.gemm(*inputs, alpha=0.5 - 2j, beta=1 + 1j)

    inputs = [
        random_values(shape, torch.complex128, device).requires_grad_()
        for shape in [(2, 3, 5), (5, 4), (3, 1), (4,)]
    ]
    assert torch.autograd.gradcheck(function, inputs, check_forward_ad=True, fast_mode=True)
    assert torch.autograd.gradgradcheck(function, inputs, fast_mode=True)


@pytest.mark.compile
@pytest.mark.usefixtures("fresh_compiler")
@pytest.mark.filterwarnings("ignore:Torchinductor does not support code generation for complex")
def test_compiled_with_conjugate_views(device):
    def function(a, b):
        return cutlass_ext.gemm((a * 2).conj(), b.mH, (a * b).conj())

    def outcome(run):
        result = run(a, b)
        return result, *torch.autograd.grad(result, (a, b), result.detach())

    a, b = (random_values((9, 9), torch.complex64, device).requires_grad_() for _ in range(2))
    compiled = torch.compile(function, fullgraph=True)
    torch.testing.assert_close(outcome(compiled), outcome(function), rtol=1e-4, atol=1e-3)


@for_kinds("c64")
@pytest.mark.parametrize("layout", LAYOUTS)
def test_conjugate_views_under_a_dispatch_mode(device, kind, layout):
    call = random_call(kind, device, TALL, layout=layout, epilogue=("c", "bias"))
    call = call.but(**{name: tensor.conj() for name, tensor in call.tensors.items()}, alpha=2j)
    out = call.new_out().conj()
    with FlopCounterMode(display=False):
        results = call.run(), call.run_into(out)
    for result in results:
        call.assert_right(result)


@for_kinds("c64")
def test_views_that_are_both_negated_and_conjugate(device, kind):
    call = random_call(kind, device, TALL)
    call = call.but(a=torch._neg_view(call.a.conj()), b=call.b.conj())
    call.check()
    call.assert_right(call.run_into(torch._neg_view(call.new_out().conj())))
