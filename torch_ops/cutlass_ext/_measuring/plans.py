"""The plans that the planner chooses from, and their short names."""

import json
from collections.abc import Mapping
from typing import Any

from torch import Tensor

from cutlass_ext._measuring.product import Inputs, Product

Plan = Mapping[str, Any]  # As from `explain`.


class Candidates:
    """A product's plans, cheapest first. Those that take an output all write to `out`."""

    def __init__(self, product: Product, inputs: Inputs) -> None:
        self._product = product
        self.out = inputs[0].new_empty(product.result().shape, dtype=product.result().dtype)
        texts = product.candidate_plans(inputs, self.out)
        self.plans: list[Plan] = [json.loads(text) for text in texts]

    def run(self, index: int, *inputs: Tensor) -> Tensor:
        return self._product.run_candidate(index, inputs, self.out)


def describe_plan(plan: Plan) -> str:
    """The kernel, then T if transposed, c the cluster, s the splits, and what is repacked."""
    words = [plan["kernel"]]
    if plan["transposed"]:
        words.append("T")
    if max(plan["cluster"]) > 1:
        words.append("c" + "x".join(map(str, plan["cluster"])))
    if plan["splits"] > 1:
        words.append(f"s{plan['splits']}")
    if plan["repack"]:
        words.append("repack:" + ",".join(plan["repack"]))
    return " ".join(words)
