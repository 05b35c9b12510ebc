"""What a model computes, and on which operators."""

import torch
from functorch.compile import make_boxed_func
from torch._inductor import config
from torch._inductor.compile_fx import compile_fx
from torch._inductor.custom_graph_pass import CustomGraphPass
from torch._inductor.fx_passes.post_grad import view_to_reshape
from torch.utils._python_dispatch import TorchDispatchMode

from cutlass_ext._rewrite import rewrite_products

ATEN_PRODUCTS = {"aten::mm", "aten::addmm", "aten::bmm", "aten::baddbmm"}


class OperatorLog(TorchDispatchMode):
    """Records the operators below autograd, but not those that ours call on the CPU."""

    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, operator, types, arguments=(), keywords=None):
        self.calls.append((operator.name(), keywords or {}))
        return operator(*arguments, **keywords or {})

    @property
    def names(self):
        return [name for name, _ in self.calls]

    @property
    def activations(self):
        """The activation of each of our products."""
        return [
            keywords.get("activation", "none")
            for name, keywords in self.calls
            if name.startswith("cutlass_ext") and "backward" not in name
        ]


def result_and_gradients(function, inputs, parameters=()):
    result = function(*inputs)
    # The same on every call and in every dtype.
    upstream = torch.arange(result.numel(), device=result.device).sin().add(0.5).bfloat16()
    leaves = [tensor for tensor in (*inputs, *parameters) if tensor.requires_grad]
    return result.detach(), *torch.autograd.grad(
        result, leaves, upstream.view_as(result).to(result)
    )


def training_step(model, *inputs):
    return result_and_gradients(model, inputs, model.parameters())


def assert_all_close(actual, expected, tolerance=1e-5):
    """Relative to each tensor's largest element, since sums that cancel lose their own scale."""
    for ours, theirs in zip(actual, expected, strict=True):
        # The floor is for gradients that are zero but for rounding, like that of a key's bias.
        scale = max(theirs.abs().max().item(), 1e-2) if theirs.numel() else 0
        torch.testing.assert_close(ours, theirs, rtol=0, atol=tolerance * scale)


class RewritingBackend:
    """Inductor's graphs with our rewrite, run as they are: generating code takes far longer."""

    def __init__(self):
        self.graphs = []

    def __call__(self, module, inputs):
        with config.patch(shape_padding=False):
            return compile_fx(module, inputs, inner_compile=self._rewrite)

    def _rewrite(self, module, inputs, **options):
        view_to_reshape(module)
        rewrite_products(module.graph)
        module.graph.lint()
        module.recompile()
        self.graphs.append(module.graph)
        return make_boxed_func(module)


def products_in(graph):
    """Each product as words, like "gemm bias relu"; ATen's under their own names."""
    products = []
    for node in graph.nodes:
        name = node.target.name() if isinstance(node.target, torch._ops.OpOverload) else ""
        if name in ATEN_PRODUCTS:
            products.append(name)
        elif name.startswith("cutlass_ext"):
            terms = [
                term for term, given in zip(("c", "bias"), node.args[2:], strict=False) if given
            ]
            activation = node.kwargs.get("activation", "")
            products.append(" ".join([name.split("::")[1], *terms, activation]).strip())
    return products


class Recorder(CustomGraphPass):
    """A pass for Inductor that notes the products of each graph."""

    def __init__(self):
        self.products = []

    def __call__(self, graph):
        self.products.append(products_in(graph))

    def uuid(self):
        return "recorder"
