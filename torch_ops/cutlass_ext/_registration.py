"""Tells the other parts of PyTorch about the operators.

The compiler, DTensor and the FLOP counter take as long to import as PyTorch itself, so each is
told only once the program has imported it.
"""

import importlib
import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any


class _AfterImport:
    """An import hook that calls `action` with a module as soon as that has been executed."""

    def __init__(self, name: str, action: Callable[[ModuleType], object]) -> None:
        self.name = name
        self.action = action

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path, target) if name == self.name else None
        if spec is not None:
            loader: Any = spec.loader
            execute = loader.exec_module

            def execute_and_act(module: ModuleType) -> None:
                execute(module)
                self.action(module)

            loader.exec_module = execute_and_act
        return spec


def _when_imported(name: str, action: Callable[[ModuleType], object]) -> None:
    if name in sys.modules:
        action(sys.modules[name])
    else:
        sys.meta_path.insert(0, _AfterImport(name, action))


def _announce_backend(registry: ModuleType) -> None:
    from importlib.metadata import EntryPoint

    # Not register_backend: Dynamo calls that itself after importing this package through the
    # installed entry point, and refuses a second registration.
    registry._BACKENDS["cutlass_ext"] = EntryPoint(
        "cutlass_ext", "cutlass_ext._backend:backend", "torch_dynamo_backends"
    )


def _importer(name: str) -> Callable[[ModuleType], object]:
    return lambda _: importlib.import_module(name)


def register_with_pytorch() -> None:
    importlib.import_module("cutlass_ext._batching")
    _when_imported("torch._dynamo.backends.registry", _announce_backend)
    _when_imported("torch._inductor.lowering", _importer("cutlass_ext._lowerings"))
    _when_imported("torch.distributed.tensor", _importer("cutlass_ext._sharding"))
    _when_imported("torch.utils.flop_counter", _importer("cutlass_ext._flops"))
