"""PyTorch's own samples for its matrix products, with their gradients."""

import functools

import pytest
import torch

import cutlass_ext
from operands import BF16, F32, F64
from reference import widened
from tracing import assert_all_close, result_and_gradients


def add_product(c, a, b, **coefficients):
    return cutlass_ext.gemm(a, b, c, **coefficients)


EQUIVALENTS = {
    "matmul": cutlass_ext.gemm,
    "addmm": add_product,
    "baddbmm": add_product,
    "nn.functional.linear": cutlass_ext.linear,
}


@pytest.fixture(scope="module")
def op_db():
    pytest.importorskip("expecttest")
    # The import would freeze the TF32 switches, which other tests set.
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(torch.backends, "disable_global_flags", lambda: None)
        from torch.testing._internal.common_methods_invocations import op_db
    return {info.name: info for info in op_db if not info.variant_test_name}


@pytest.mark.parametrize(
    ("dtype", "tolerance"),
    [(F32, 1e-5), (BF16, 2e-2), (F64, 1e-12), (torch.complex64, 1e-5)],
    ids=str,
)
@pytest.mark.parametrize("name", EQUIVALENTS)
def test_samples(op_db, device, name, dtype, tolerance):
    samples = list(op_db[name].sample_inputs(device, dtype, requires_grad=True))
    assert samples
    for sample in samples:
        inputs = [sample.input, *sample.args]
        wide = [widened(tensor).requires_grad_() for tensor in inputs]
        ours = result_and_gradients(functools.partial(EQUIVALENTS[name], **sample.kwargs), inputs)
        expected = result_and_gradients(functools.partial(op_db[name].op, **sample.kwargs), wide)
        assert_all_close(ours, [tensor.to(dtype) for tensor in expected], tolerance)
