"""What a layer leaves to the rest of a training step: memory and multiprocessors."""

import copy

import pytest
import torch
from torch import nn

import cutlass_ext
from calls import random_call
from kernel_table import needs_hopper
from operands import BF16, KINDS

pytestmark = pytest.mark.cuda


def peak_bytes_of_a_step(model, input, weights):
    leaves = [input, *model.parameters()]
    for _ in range(2):  # The first step allocates the workspace of cuBLAS.
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_stats()["requested_bytes.all.current"]
        torch.autograd.grad((model(input) * weights).sum(), leaves)
    return torch.cuda.memory_stats()["requested_bytes.all.peak"] - before


@pytest.mark.parametrize("activation", [nn.ReLU, nn.GELU])
@pytest.mark.parametrize(
    "shape", [(8192, 3072, 768), (4096, 4096, 4096), (65536, 512, 256)], ids=str
)
def test_peak_memory_is_no_higher_than_eager(activation, shape):
    m, n, k = shape
    options = {"device": "cuda", "dtype": BF16}
    plain = nn.Sequential(nn.Linear(k, n, **options), activation())
    fused = cutlass_ext.convert(copy.deepcopy(plain))
    tensors = torch.randn(m, k, requires_grad=True, **options), torch.randn(m, n, **options)
    # The margin is for the partial sums of the bias gradient.
    assert peak_bytes_of_a_step(fused, *tensors) <= 1.02 * peak_bytes_of_a_step(plain, *tensors)


@pytest.mark.parametrize(("depth", "margin"), [(4, 1.02), (40, 17 / 16)])
def test_the_masks_of_a_stack_add_at_most_a_sixteenth(depth, margin):
    options = {"device": "cuda", "dtype": BF16}
    layers = [(nn.Linear(256, 256, **options), nn.ReLU()) for _ in range(depth)]
    plain = nn.Sequential(*(module for layer in layers for module in layer))
    fused = cutlass_ext.convert(copy.deepcopy(plain))
    tensors = [torch.randn(32768, 256, requires_grad=on, **options) for on in (True, False)]
    assert peak_bytes_of_a_step(fused, *tensors) <= margin * peak_bytes_of_a_step(plain, *tensors)


@pytest.fixture
def carve_out():
    yield torch._C._set_sm_carveout_experimental
    torch._C._set_sm_carveout_experimental(None)


@needs_hopper
@pytest.mark.parametrize("name", ["bf16", "f32", "int8"])
def test_persistent_kernels_leave_the_carved_out_multiprocessors(name, carve_out):
    properties = torch.cuda.get_device_properties()
    call = random_call(KINDS[name], "cuda", (4096, 4096, 1024))

    def multiprocessors_used():
        return cutlass_ext.explain(**call.arguments)["blocks"]

    allowed = properties.multi_processor_count - 32
    assert multiprocessors_used() > allowed
    carve_out(32)
    assert multiprocessors_used() <= allowed
    call.assert_right(call.run())
