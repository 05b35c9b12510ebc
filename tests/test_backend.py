"""Inductor, with our backend and with the stock one, and exported programs."""

import subprocess
import sys

import pytest
import torch
from torch import nn
from torch._dynamo.utils import counters
from torch.export import Dim

import cutlass_ext
from tracing import Recorder, assert_all_close, products_in, training_step

pytestmark = pytest.mark.usefixtures("fresh_compiler")


class Block(nn.Module):
    def __init__(self, device):
        super().__init__()
        # Unaligned, which the stock backend would pad.
        self.layers = nn.Sequential(nn.Linear(24, 201), nn.GELU(), nn.Linear(201, 24)).to(device)

    def forward(self, input):
        return input + self.layers(input)


def batch(size, device):
    return torch.randn(size, 5, 24, device=device, requires_grad=True)


@pytest.mark.compile
def test_one_compilation_serves_every_size_and_is_cached(device):
    model, before, after = Block(device), Recorder(), Recorder()
    options = {"post_grad_custom_pre_pass": before, "post_grad_custom_post_pass": after}
    for cache_hits in (0, 2):
        torch.compiler.reset()
        counters.clear()
        compiled = torch.compile(model, backend="cutlass_ext", dynamic=True, options=options)
        with torch._dynamo.config.patch(error_on_recompile=True):
            for size in (8, 17, 300):
                input = batch(size, device)
                assert_all_close(training_step(compiled, input), training_step(model, input))
        assert counters["inductor"]["fxgraph_cache_hit"] == cache_hits

    assert before.products == [["aten::addmm"] * 2, ["aten::mm"] * 4]
    forward, backward = after.products
    assert forward == ["_gemm_with_preactivation bias gelu", "gemm c bias"]
    assert sorted(backward) == ["gemm", "gemm", "gemm", "gemm c"]


@pytest.mark.compile
def test_the_cache_keeps_the_backends_apart(device):
    a = torch.randn(32, 32, device=device)
    for backend, is_ours in [("inductor", False), ("cutlass_ext", True), ("inductor", False)]:
        torch.compiler.reset()
        compiled = torch.compile(lambda a: a @ a, backend=backend)
        compiled(a)
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profiler:
            compiled(a)
        assert any(event.name == "cutlass_ext::gemm" for event in profiler.events()) == is_ours


@pytest.mark.compile
def test_reduce_overhead(device):
    model = Block(device)
    compiled = torch.compile(model, backend="cutlass_ext", mode="reduce-overhead")
    counters.clear()
    for _ in range(4):  # A warm-up, the capture, and replays.
        torch.compiler.cudagraph_mark_step_begin()
        input = batch(8, device)
        assert_all_close(training_step(compiled, input), training_step(model, input))
    if device == "cuda":
        assert not counters["inductor"]["cudagraph_skips"]
        assert torch._inductor.cudagraph_trees.get_manager(0, False).new_graph_id().id == 2


@pytest.mark.parametrize("imports", ["cutlass_ext, torch._dynamo", "torch._dynamo, cutlass_ext"])
def test_the_backend_is_found_in_any_import_order(imports):
    program = f"import {imports}; print(torch._dynamo.lookup_backend('cutlass_ext').__module__)"
    printed = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert printed.strip() == "cutlass_ext._backend"


class Exportable(nn.Module):
    def __init__(self, device):
        super().__init__()
        self.block = cutlass_ext.convert(Block(device))
        self.head = nn.Parameter(torch.randn(24, 24, device=device))

    def forward(self, input):
        hidden = cutlass_ext.gemm(self.block(input), self.head, input, alpha=0.5, activation="relu")
        return cutlass_ext.gemm(hidden.half(), self.head.half(), out_dtype=torch.float32)


def exported(model, device, **options):
    input = batch(8, device).detach()
    return torch.export.export(model, (input,), dynamic_shapes=[{0: Dim("batch")}], **options)


@pytest.mark.parametrize("strict", [False, True])
def test_export(device, strict, tmp_path):
    model = Exportable(device)
    torch.export.save(exported(model, device, strict=strict), tmp_path / "model.pt2")
    program = torch.export.load(tmp_path / "model.pt2").run_decompositions()
    names = [product.split()[0] for product in products_in(program.graph)]
    assert names == ["linear", "linear", "gemm", "gemm"]
    input = batch(17, device)
    assert_all_close([program.module()(input)], [model(input)])


class Accumulating(Exportable):
    def forward(self, input):
        total = super().forward(input)
        return cutlass_ext.gemm(input, self.head, total, beta=2, out=total)


@pytest.mark.compile
@torch.no_grad()
def test_aotinductor(device, tmp_path):
    model = Accumulating(device)
    package = torch._inductor.aoti_compile_and_package(
        exported(model, device), package_path=str(tmp_path / "model.pt2")
    )
    input = batch(17, device).detach()
    assert_all_close([torch._inductor.aoti_load_package(package)(input)], [model(input)], 1e-3)
