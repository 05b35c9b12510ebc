"""Which products and epilogues the compile backend takes over, and that the values are kept."""

import math

import pytest
import torch
import torch.nn.functional as F

from tracing import RewritingBackend, assert_all_close, products_in, result_and_gradients

pytestmark = pytest.mark.usefixtures("fresh_compiler")

SHAPES = {
    "x": (3, 20, 24),
    "a": (20, 24),
    "w": (40, 24),
    "bias": (40,),
    "c": (20, 40),
    "column": (20, 1),
    "residual": (3, 20, 40),
    "batch": (3, 24, 40),
}
WITH_PREACTIVATION = "_gemm_with_preactivation"


def spelled_out_gelu(x, cubic=0.044715):
    return 0.5 * x * (1 + torch.tanh(math.sqrt(2 / math.pi) * (x + cubic * torch.pow(x, 3))))


def also_read_directly(x, w, bias):
    product = F.linear(x, w, bias)
    return torch.cat([product.relu() @ w, product.cos()], -1)


# A function of the tensors in SHAPES, and the products of its forward graph in training.
CASES = {
    "mm": (lambda a, w: a @ w.T, ["gemm"]),
    "bmm": (lambda x, batch: x @ batch, ["gemm"]),
    "linear": (lambda x, w, bias: F.linear(x, w, bias), ["gemm bias"]),
    "added bias": (lambda x, w, bias: bias + x @ w.T, ["gemm bias"]),
    "addmm": (lambda c, a, w: torch.addmm(c, a, w.T, alpha=0.5, beta=-2), ["gemm c"]),
    "scaled bias": (lambda bias, a, w: torch.addmm(bias, a, w.T, beta=2), ["gemm c"]),
    "column": (lambda column, a, w: torch.addmm(column, a, w.T), ["gemm c"]),
    "baddbmm": (lambda c, x, batch: torch.baddbmm(c, x, batch, beta=3).relu(), ["gemm c relu"]),
    "residual": (lambda x, w, bias, residual: residual + F.linear(x, w, bias), ["gemm c bias"]),
    "broadcast residual": (lambda x, w, c: x @ w.T + c, ["gemm"]),
    "scaled residual": (lambda a, w, c: torch.add(a @ w.T, c, alpha=2), ["gemm"]),
    "growing sum": (lambda a, w, residual: a @ w.T + residual, ["gemm"]),
    "two products": (lambda a, w: a @ w.T + a.sin() @ w.cos().T, ["gemm", "gemm c"]),
    "relu": (lambda x, w, bias: F.linear(x, w, bias).relu(), ["gemm bias relu"]),
    "residual, relu": (lambda x, w, residual: (x @ w.T + residual).relu(), ["gemm c relu"]),
    "relu, residual": (lambda x, w, residual: (x @ w.T).relu() + residual, ["gemm"]),
    "gelu": (lambda x, w, bias: F.gelu(F.linear(x, w, bias)), [f"{WITH_PREACTIVATION} bias gelu"]),
    "silu": (lambda x, w: F.silu(x @ w.T), [f"{WITH_PREACTIVATION} silu"]),
    "gelu_tanh": (lambda x, w: spelled_out_gelu(x @ w.T), [f"{WITH_PREACTIVATION} gelu_tanh"]),
    "nearly gelu_tanh": (lambda x, w: spelled_out_gelu(x @ w.T, cubic=0.0447), ["gemm"]),
    "also read directly": (also_read_directly, [f"{WITH_PREACTIVATION} bias relu", "gemm"]),
}


def inputs_of(function, device, dtype=torch.float32):
    names = function.__code__.co_varnames[: function.__code__.co_argcount]
    return [
        (0.4 * torch.randn(SHAPES[name], device=device, dtype=dtype)).requires_grad_()
        for name in names
    ]


def rewritten_products(function, inputs, tolerance=1e-5, **options):
    """The products of the forward and the backward graph, which must give the eager values."""
    backend = RewritingBackend()
    compiled = torch.compile(function, backend=backend, fullgraph=True, **options)
    assert_all_close(
        result_and_gradients(compiled, inputs), result_and_gradients(function, inputs), tolerance
    )
    return [products_in(graph) for graph in backend.graphs]


@pytest.mark.parametrize("name", CASES)
def test_training(device, name):
    function, expected = CASES[name]
    forward, backward = rewritten_products(function, inputs_of(function, device))
    assert forward == expected
    assert [product.split()[0] for product in backward] == ["gemm"] * 2 * len(forward)


@pytest.mark.parametrize("name", ["residual", "gelu"])
def test_symbolic_sizes_fuse_alike(device, name):
    function, expected = CASES[name]
    assert rewritten_products(function, inputs_of(function, device), dynamic=True)[0] == expected


@pytest.mark.parametrize("name", ["residual", "gelu", "gelu_tanh", "silu"])
def test_bfloat16_fuses_alike(device, name):
    function, expected = CASES[name]
    inputs = inputs_of(function, device, torch.bfloat16)
    assert rewritten_products(function, inputs, tolerance=3e-2)[0] == expected


def test_backward_accumulates_gradients_in_its_products(device):
    def two_branches(x, w):
        return F.linear(x, w) * F.linear(x, w.flip(0))

    assert "gemm c" in rewritten_products(two_branches, inputs_of(two_branches, device))[1]


def test_inference_writes_no_preactivation(device):
    function, backend = CASES["gelu"][0], RewritingBackend()
    inputs = inputs_of(function, device)
    with torch.no_grad():
        assert_all_close([torch.compile(function, backend=backend)(*inputs)], [function(*inputs)])
    assert products_in(*backend.graphs) == ["gemm bias gelu"]


def test_a_wider_addend_is_not_rounded(device):
    function = CASES["residual"][0]
    *narrow, residual = inputs_of(function, device, torch.bfloat16)
    inputs = [*narrow, residual.detach().float()]
    assert rewritten_products(function, inputs, tolerance=3e-2)[0] == ["gemm bias"]


def test_float64_stays_with_pytorch(device):
    function = CASES["linear"][0]
    inputs = inputs_of(function, device, torch.float64)
    assert rewritten_products(function, inputs)[0] == ["aten::addmm"]
