"""The ``torch.compile`` backend: Inductor, with the matrix products given to our operators."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import fx
from torch._inductor import config
from torch._inductor.cudagraph_trees import reset_cudagraph_trees
from torch._inductor.custom_graph_pass import CustomGraphPass, get_hash_for_files

from cutlass_ext._library import LIBRARY
from cutlass_ext._rewrite import rewrite_products

_PASS_OPTION = "post_grad_custom_pre_pass"


class RewriteProducts(CustomGraphPass):
    """Takes the place of the user's own pass, if there is one, and so runs that first."""

    def __init__(self, users_pass: Callable[[fx.Graph], None] | None) -> None:
        self.users_pass = users_pass

    def __call__(self, graph: fx.Graph) -> None:
        if self.users_pass is not None:
            self.users_pass(graph)
        rewrite_products(graph)

    def uuid(self) -> tuple[bytes, object] | None:
        """Inductor's cache key. The library is part of it because it holds the derivatives."""
        files = (LIBRARY, *sorted(Path(__file__).parent.glob("*.py")))
        ours = get_hash_for_files(tuple(map(str, files)))
        if self.users_pass is None:
            return ours, None
        theirs = self.users_pass.uuid() if isinstance(self.users_pass, CustomGraphPass) else None
        return (ours, theirs) if theirs else None


class Backend:
    """Takes the `mode` and the `options` of the stock backend."""

    def __call__(
        self,
        graph: fx.GraphModule,
        example_inputs: Sequence[Any],
        *,
        mode: str | None = None,
        options: Mapping[str, Any] | None = None,
    ) -> Any:
        # Padding a product's shape copies its operands, for the sake of cuBLAS.
        inductor = torch._TorchCompileInductorWrapper(
            mode, {"shape_padding": False, **(options or {})}, dynamic=None
        )
        users_pass = inductor.config.get(_PASS_OPTION, getattr(config, _PASS_OPTION))
        inductor.config[_PASS_OPTION] = RewriteProducts(users_pass)
        return inductor(graph, example_inputs)

    def reset(self) -> None:
        """Called by ``torch.compiler.reset``."""
        reset_cudagraph_trees()


backend = Backend()
