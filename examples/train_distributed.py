"""Trains a converted MLP on several processes, each with a GPU if there are enough.

torchrun --nproc-per-node 2 examples/train_distributed.py --strategy fsdp
"""

import argparse
import os

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import nn
from torch.distributed.device_mesh import DeviceMesh, init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module

import cutlass_ext

STRATEGIES = ("ddp", "fsdp", "tp")


def distribute(model: nn.Sequential, strategy: str, mesh: DeviceMesh) -> nn.Module:
    if strategy == "ddp":
        return nn.parallel.DistributedDataParallel(model)
    if strategy == "fsdp":
        fully_shard(model, mesh=mesh)
        return model
    return parallelize_module(model, mesh, {"0": ColwiseParallel(), "2": RowwiseParallel()})


def train(strategy: str, steps: int, width: int, mesh: DeviceMesh) -> None:
    torch.manual_seed(0)  # Every rank makes the same weights and the same data.
    with torch.device(mesh.device_type):
        model = nn.Sequential(nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width))
        inputs = torch.randn(64 * mesh.size(), width)
    if strategy != "tp":
        inputs = inputs.chunk(mesh.size())[mesh.get_rank()]

    distributed = distribute(cutlass_ext.convert(model), strategy, mesh)
    optimizer = torch.optim.AdamW(distributed.parameters(), lr=1e-3)
    for step in range(steps):
        loss = F.mse_loss(distributed(inputs), inputs.sin())
        optimizer.zero_grad()
        torch.autograd.backward(loss)
        optimizer.step()
        total = loss.detach()
        dist.all_reduce(total)
        if mesh.get_rank() == 0:
            print(f"step {step:3}: loss {total.item() / mesh.size():.4f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--strategy", choices=STRATEGIES, default="ddp")
    parser.add_argument("--steps", type=int, default=20)
    parser.add_argument("--width", type=int, default=256)
    options = parser.parse_args()

    on_gpu = torch.cuda.device_count() >= int(os.environ["LOCAL_WORLD_SIZE"])
    if on_gpu:
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
        # Leaves multiprocessors to NCCL, whose kernels run beside the products.
        torch._C._set_sm_carveout_experimental(8)
    dist.init_process_group("nccl" if on_gpu else "gloo")
    mesh = init_device_mesh("cuda" if on_gpu else "cpu", (dist.get_world_size(),))
    train(options.strategy, options.steps, options.width, mesh)
    dist.barrier()
    dist.destroy_process_group()
    if not on_gpu:
        # Gloo's threads outlive the group, and abort if they free a tensor while Python shuts down.
        os._exit(0)


if __name__ == "__main__":
    main()
