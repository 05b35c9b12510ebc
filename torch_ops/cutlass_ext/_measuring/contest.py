"""One product's contenders, captured on the same inputs and held to the same check."""

import functools
from collections.abc import Mapping

from cutlass_ext._measuring.inputs import InputPool
from cutlass_ext._measuring.plans import Candidates
from cutlass_ext._measuring.product import Product
from cutlass_ext.timing import DeviceTimer, Function, Replay


class NoPeerError(RuntimeError):
    """PyTorch has no call that gets the product right."""


class Contest:
    def __init__(self, product: Product, pool: InputPool, timer: DeviceTimer) -> None:
        self._product = product
        self._timer = timer
        self.input_sets = product.input_sets(pool, product.set_count(timer.method))
        self._peer_sets = product.peer_input_sets(self.input_sets)
        self.inputs = self.input_sets[-1]  # Whose result a replay keeps.
        self._is_right = product.checker(self.inputs)

    def capture(self, function: Function) -> tuple[Replay, bool]:
        """The function's graph, and whether its result is right."""
        replay = self._timer.capture(function, self.input_sets)
        return replay, self._is_right(replay.result)

    def capture_candidate(self, candidates: Candidates, index: int) -> tuple[Replay, bool]:
        candidates.out.zero_()  # Or a plan would pass on its predecessor's result.
        return self.capture(functools.partial(candidates.run, index))

    def capture_peers(self, peers: Mapping[str, Function]) -> dict[str, Replay]:
        """The peers that accept the case and get it right; failing that, the fallbacks that do."""
        refusals = []
        for functions in (peers, self._product.fallback_peers()):
            replays, reasons = self.capture_usable(functions)
            if replays:
                return replays
            refusals += reasons
        raise NoPeerError(f"PyTorch cannot run this case: {'; '.join(refusals)}")

    def capture_usable(self, peers: Mapping[str, Function]) -> tuple[dict[str, Replay], list[str]]:
        """The peers that accept the case and get it right, and why each other one does not."""
        usable, refusals = {}, []
        for name, function in peers.items():
            try:
                if self._is_right(function(*self._peer_sets[-1])):
                    usable[name] = function
                else:
                    refusals.append(f"{name}: wrong result")
            except (RuntimeError, ValueError) as error:
                refusals.append(f"{name}: {error}")
        replays = {name: self._timer.capture(usable[name], self._peer_sets) for name in usable}
        return replays, refusals
