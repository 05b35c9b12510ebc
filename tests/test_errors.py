"""Bad input raises an exception that names the argument, and leaves everything usable."""

import pytest
import torch

import cutlass_ext
from calls import random_call
from operands import BF16, E4M3, F16, F32, F64, INT8, INT32, KINDS, assert_guards_intact

ERRORS = (RuntimeError, TypeError, ValueError, IndexError)
M, N, K = 4, 6, 8


def spec(*shape, dtype=BF16):
    return torch.empty(shape, dtype=dtype, device="meta")


def operands(dtype):
    return {"a": spec(M, K, dtype=dtype), "b": spec(K, N, dtype=dtype)}


# The word that the message must hold, and what replaces the arguments of a valid bfloat16 call.
BAD_ARGUMENTS = {
    "mismatched_k": ("b", {"b": spec(K + 1, N)}),
    "mismatched_batches": ("b", {"a": spec(2, M, K), "b": spec(3, K, N)}),
    "scalar_operand": ("a", {"a": spec()}),
    "mixed_halves": ("b", {"b": spec(K, N, dtype=F16)}),
    "int8_times_float": ("a", {"a": spec(M, K, dtype=INT8)}),
    "float32_times_int8": ("b", operands(F32) | {"b": spec(K, N, dtype=INT8)}),
    "int8_result_of_int8_weights": ("out_dtype", {"b": spec(K, N, dtype=INT8), "out_dtype": INT8}),
    "int32_operands": ("a", operands(INT32)),
    "bool_operands": ("a", operands(torch.bool)),
    "c_shape": ("c", {"c": spec(M, N + 1)}),
    "c_larger_than_result": ("c", {"c": spec(2, M, N)}),
    "c_dtype": ("c", {"c": spec(M, N, dtype=F32)}),
    "bias_length": ("bias", {"bias": spec(M)}),
    "bias_matrix": ("bias", {"bias": spec(M, N)}),
    "bias_dtype": ("bias", {"bias": spec(N, dtype=F16)}),
    "float_bias_for_integers": ("bias", operands(INT8) | {"bias": spec(N, dtype=F32)}),
    "scale_dtype": ("scale_a", {"scale_a": spec(M, 1, dtype=F64)}),
    "scale_a_per_column": ("scale_a", {"scale_a": spec(1, N, dtype=F32)}),
    "scale_b_per_row": ("scale_b", {"scale_b": spec(M, 1, dtype=F32)}),
    "scale_b_length": ("scale_b", {"scale_b": spec(N + 1, dtype=F32)}),
    "unknown_activation": ("activation", {"activation": "tanh"}),
    "gelu_of_integers": ("activation", operands(INT8) | {"activation": "gelu"}),
    "fractional_alpha_for_integers": ("alpha", operands(INT8) | {"alpha": 0.5}),
    "complex_alpha_for_reals": ("alpha", {"alpha": 1j}),
    "out_dtype": ("out_dtype", {"out_dtype": F16}),
    "narrow_result_of_float32": ("out_dtype", operands(F32) | {"out_dtype": BF16}),
    "float_result_without_scales": ("out_dtype", operands(INT8) | {"out_dtype": F32}),
    "fp8_result": ("out_dtype", operands(E4M3) | {"out_dtype": E4M3}),
    "out_shape": ("out", {"out": spec(N, M)}),
    "dtype_of_out": ("out", {"out": spec(M, N, dtype=INT32)}),
}


def refused(word):
    return pytest.raises(ERRORS, match=rf"\b{word}\b")


@pytest.fixture
def valid(device):
    """A valid square call, which must still be right after the test."""
    call = random_call(KINDS["bf16"], device, (16, 16, 16), epilogue=("c", "bias", "scales"))
    before = call.reference
    yield call
    before.assert_matches(call.run())


@pytest.mark.parametrize("case", BAD_ARGUMENTS)
@pytest.mark.usefixtures("valid")
def test_bad_arguments(device, case):
    word, changes = BAD_ARGUMENTS[case]
    arguments = {
        name: torch.zeros_like(value, device=device) if torch.is_tensor(value) else value
        for name, value in (operands(BF16) | changes).items()
    }
    with refused(word):
        cutlass_ext.gemm(**arguments)


@pytest.mark.parametrize("case", ["mismatched_k", "c_shape", "bias_dtype", "unknown_activation"])
def test_tracing_checks_the_arguments_too(case):
    word, changes = BAD_ARGUMENTS[case]
    with refused(word):
        cutlass_ext.gemm(**operands(BF16) | changes)


def test_a_message_says_what_was_given_and_what_is_accepted(valid):
    with pytest.raises(ERRORS, match=r"(?s)(?=.*swish)(?=.*gelu_tanh)"):
        valid.but(activation="swish").run()
    with pytest.raises(ERRORS, match=r"(?s)(?=.*\b13\b)(?=.*\b16\b)"):
        valid.but(b=valid.b[:13]).run()


@pytest.mark.parametrize(
    ("word", "shapes"),
    [
        ("weight", [(M, K), (K, N)]),
        ("weight", [(M, K), (2, N, K)]),
        ("input", [(), (N, K)]),
        ("bias", [(M, K), (N, K), (K,)]),
    ],
)
@pytest.mark.usefixtures("valid")
def test_linear_names_its_own_arguments(device, word, shapes):
    with refused(word):
        cutlass_ext.linear(*(torch.zeros(shape, device=device) for shape in shapes))


@pytest.mark.parametrize("name", ["alpha", "beta"])
def test_a_learned_coefficient_is_refused_even_at_1(valid, name):
    with refused(name):
        cutlass_ext.gemm(valid.a, valid.b, valid.c, **{name: torch.ones((), requires_grad=True)})


@pytest.mark.parametrize("name", ["a", "b", "c", "out"])
@pytest.mark.parametrize(
    "change",
    [torch.Tensor.to_sparse, torch.Tensor.to_sparse_csr, torch.nested.as_nested_tensor],
    ids=["coo", "csr", "nested"],
)
@pytest.mark.usefixtures("valid")
def test_tensors_that_are_not_dense(device, name, change):
    arguments = {each: torch.ones(4, 4, device=device) for each in ("a", "b", "c", name)}
    with pytest.raises(ERRORS, match=rf"\b{name} .*expected a dense"):
        cutlass_ext.gemm(**arguments | {name: change(arguments[name])})


@pytest.mark.parametrize("name", ["a", "b"])
def test_out_may_not_be_an_operand(valid, name):
    with refused("out"):
        valid.run_into(valid.tensors[name])


def test_out_may_not_overlap_an_input(valid):
    buffer = valid.a.new_zeros(24, 16)
    for changes in (
        {"a": buffer[8:]},
        {"c": buffer[8:]},
        {"c": buffer[:16].T},
        {"bias": buffer[3]},
    ):
        with refused("out"):
            valid.but(**changes).run_into(buffer[:16])
    assert not buffer.any()


def test_out_may_be_a_lazy_clone_of_an_input(valid):
    valid.assert_right(valid.run_into(torch._lazy_clone(valid.a)))


def test_out_may_share_a_buffer_with_an_input(valid):
    buffer = torch.cat([valid.a, valid.a])
    valid.assert_right(valid.but(a=buffer[:16]).run_into(buffer[16:]))


@pytest.mark.parametrize("strides", [(0, 1), (1, 1), (8, 1)], ids=str)
def test_out_may_not_overlap_itself(valid, strides):
    out = valid.new_out()
    with refused("out"):
        valid.run_into(out.as_strided((16, 16), strides))
    assert_guards_intact(out[:0])


@pytest.mark.cuda
@pytest.mark.parametrize("device", ["cuda"])
@pytest.mark.parametrize("name", ["a", "b", "c", "bias", "scale_a", "scale_b"])
def test_a_cpu_tensor_among_cuda_ones(valid, name):
    with refused(name):
        valid.but(**{name: valid.tensors[name].cpu()}).run()


def test_a_result_larger_than_any_memory(valid):
    column = valid.a[:1, :1].expand(1 << 24, 1)
    with refused("memory"):
        cutlass_ext.gemm(column, column.T)


@pytest.mark.cuda
@pytest.mark.parametrize("device", ["cuda"])
def test_an_extent_past_the_limit(valid):
    row = valid.a[:1, :1].expand(1, 1 << 31)
    with refused(1 << 31):
        cutlass_ext.gemm(row, row.T)
