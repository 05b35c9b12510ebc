"""Run in a new process, where nothing of ours is loaded or initialised yet."""

from concurrent.futures import ThreadPoolExecutor

import torch

import cutlass_ext


def integers(*shape):
    """Small enough for exact results."""
    return torch.randint(-4, 5, shape).float()


def first_call_is_captured():
    a, b = integers(1024, 1024), integers(1024, 1024)
    on_gpu, graph = (a.cuda(), b.cuda()), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = cutlass_ext.gemm(*on_gpu)
    graph.replay()
    assert torch.equal(result.cpu(), a @ b)


def product_is_the_first_work_of_the_backward_thread():
    x, weight, upstream = integers(1024, 512), integers(768, 512), integers(1024, 768)
    leaves = [tensor.cuda().requires_grad_() for tensor in (x, weight)]
    grad_x, grad_weight = torch.autograd.grad(cutlass_ext.linear(*leaves), leaves, upstream.cuda())
    assert torch.equal(grad_x.cpu(), upstream @ weight)
    assert torch.equal(grad_weight.cpu(), upstream.T @ x)


def first_call_keeps_a_green_context():
    a, b = integers(1024, 1024), integers(1024, 1024)
    on_gpu = a.cuda(), b.cuda()
    context = torch.cuda.GreenContext.create(16, 0)
    context.set_context()
    result = cutlass_ext.gemm(*on_gpu)
    context.pop_context()  # Asserts that it is still the current one.
    assert torch.equal(result.cpu(), a @ b)


if __name__ == "__main__":
    first_call_is_captured()
    product_is_the_first_work_of_the_backward_thread()
    with ThreadPoolExecutor(1) as new_thread:
        new_thread.submit(first_call_keeps_a_green_context).result()
