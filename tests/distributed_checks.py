"""What each of two ranks checks against one process. Run as a program by test_distributed."""

import copy
import functools
import itertools
import json
import os
import sys
import traceback
from datetime import timedelta
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import DTensor, Partial, Replicate, Shard, distribute_tensor
from torch.distributed.tensor.debug import CommDebugMode
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module

import cutlass_ext
from tracing import assert_all_close, result_and_gradients, training_step

RANKS = 2


def whole(tensors):
    return [each.full_tensor() if isinstance(each, DTensor) else each for each in tensors]


def plain_and_converted(mesh):
    plain = nn.Sequential(nn.Linear(8, 12), nn.GELU(), nn.Linear(12, 8)).to(mesh.device_type)
    return plain, cutlass_ext.convert(copy.deepcopy(plain))


def check_tensor_parallel(mesh, first, second):
    """Returns the number of collectives in forward."""
    layers = (
        cutlass_ext.nn.Linear(8, 12, activation=first),
        cutlass_ext.nn.Linear(12, 8, activation=second),
    )
    model = nn.Sequential(*layers).to(mesh.device_type)
    input = torch.randn(3, 4, 8, device=mesh.device_type, requires_grad=True)
    expected = training_step(model, input)
    parallelize_module(model, mesh, {"0": ColwiseParallel(), "1": RowwiseParallel()})
    assert_all_close(whole(training_step(model, input)), expected)
    with CommDebugMode() as communication:
        model(input)
    return communication.get_total_counts()


def colwise_then_rowwise_takes_one_collective(mesh):
    for activation in ("none", "relu", "gelu"):
        assert check_tensor_parallel(mesh, activation, "none") == 1


def rowwise_with_an_activation(mesh):
    for activation in ("relu", "silu"):
        check_tensor_parallel(mesh, "relu", activation)


def sequence_parallel(mesh):
    plain, model = plain_and_converted(mesh)
    input = torch.randn(3, 4, 8, device=mesh.device_type, requires_grad=True)
    plan = {
        "0": ColwiseParallel(input_layouts=Shard(1)),
        "2": RowwiseParallel(output_layouts=Shard(1), use_local_output=False),
    }
    parallelize_module(model, mesh, plan)
    sharded = distribute_tensor(input, mesh, [Shard(1)])
    ours = result_and_gradients(lambda x: model(x).full_tensor(), [sharded], model.parameters())
    assert_all_close(whole(ours), training_step(plain, input))


def converting_before_or_after_parallelising(mesh):
    plain, early = plain_and_converted(mesh)
    late, input = copy.deepcopy(plain), torch.randn(5, 8, device=mesh.device_type)
    for model in (early, late):
        parallelize_module(model, mesh, {"0": ColwiseParallel(), "2": RowwiseParallel()})
        cutlass_ext.convert(model)
        assert isinstance(model[0], cutlass_ext.nn.Linear)
        assert_all_close(whole(training_step(model, input)), training_step(plain, input))


def partial_sums_meet_bias_and_activation_once(mesh):
    a, b = (
        distribute_tensor(torch.tensor(values), mesh, [Shard(dim)])
        for values, dim in [([[3.0, -2.0]], 1), ([[1.0], [1.0]], 0)]
    )
    bias = distribute_tensor(torch.ones(1), mesh, [Replicate()])
    assert cutlass_ext.gemm(a, b, bias=bias).placements == (Partial(),)
    for activation in ("none", "relu"):
        assert cutlass_ext.gemm(a, b, bias=bias, activation=activation).full_tensor().item() == 2


def every_placement_of_the_operands(mesh):
    check_placements(mesh, (5, 6), (6, 3), (5, 1), (3,))  # Some split unevenly.
    check_placements(mesh, (2, 5, 6), (2, 6, 3), (2, 1, 3), (3,))


def check_placements(mesh, *shapes):
    tensors = [torch.randn(shape, device=mesh.device_type, requires_grad=True) for shape in shapes]
    choices = [[Replicate(), *map(Shard, range(len(shape)))] for shape in shapes[:2]]
    for activation, *placements in itertools.product(("none", "gelu"), *choices):
        function = functools.partial(cutlass_ext.gemm, alpha=0.5, beta=2, activation=activation)
        sharded = [
            distribute_tensor(tensor, mesh, [placement])
            for tensor, placement in zip(tensors, [*placements, Replicate(), Shard(0)], strict=True)
        ]
        ours = result_and_gradients(lambda *each, f=function: f(*each).full_tensor(), sharded)
        assert_all_close(whole(ours), result_and_gradients(function, tensors))


def sharded_int8_saturates_once(mesh):
    a = torch.tensor([[100, -90]], dtype=torch.int8)
    b = torch.full((2, 1), 2, dtype=torch.int8)
    a, b = distribute_tensor(a, mesh, [Shard(1)]), distribute_tensor(b, mesh, [Shard(0)])
    assert cutlass_ext.gemm(a, b, out_dtype=torch.int8).full_tensor().item() == 20


def check_data_parallel(mesh, wrap):
    plain, model = plain_and_converted(mesh)
    batch = torch.randn(RANKS, 5, 8, device=mesh.device_type)
    for each, input in [(plain, batch), (wrap(model), batch[mesh.get_rank()])]:
        optimizer = torch.optim.SGD(each.parameters(), lr=1)
        for _ in range(3):
            optimizer.zero_grad()
            each(input).sub(1).square().mean().backward()
            optimizer.step()
    assert_all_close(whole(model.parameters()), plain.parameters())


def ddp(mesh):
    check_data_parallel(mesh, nn.parallel.DistributedDataParallel)


def fsdp_of_a_fused_block(mesh):
    check_data_parallel(mesh, functools.partial(fully_shard, mesh=mesh))


def fsdp_of_each_layer(mesh):
    def wrap(model):
        for module in (model[0], model[2], model):
            fully_shard(module, mesh=mesh)
        return model

    check_data_parallel(mesh, wrap)


CHECKS = [
    colwise_then_rowwise_takes_one_collective,
    rowwise_with_an_activation,
    sequence_parallel,
    converting_before_or_after_parallelising,
    partial_sums_meet_bias_and_activation_once,
    every_placement_of_the_operands,
    sharded_int8_saturates_once,
    ddp,
    fsdp_of_a_fused_block,
    fsdp_of_each_layer,
]


def main(rank, device, directory):
    """Writes each check's traceback, which is empty if it passed."""
    if device == "cuda":
        torch.cuda.set_device(rank)
    dist.init_process_group(
        "nccl" if device == "cuda" else "gloo",
        f"file://{directory}/store",
        timedelta(seconds=60),
        RANKS,
        rank,
    )
    mesh, errors = init_device_mesh(device, (RANKS,)), {}
    for check in CHECKS:
        torch.manual_seed(0)
        errors[check.__name__] = ""
        try:
            check(mesh)
        except Exception:
            errors[check.__name__] = traceback.format_exc()
    Path(directory, f"{rank}.json").write_text(json.dumps(errors))
    dist.barrier()
    dist.destroy_process_group()
    os._exit(0)  # Gloo's threads abort if they free a tensor while Python shuts down.


if __name__ == "__main__":
    main(int(sys.argv[1]), *sys.argv[2:])
