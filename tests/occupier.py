"""A kernel that keeps three quarters of the multiprocessors from all other work."""

import time

import torch

BURST_SECONDS = 0.1
# Whole clusters leave whole clusters free. Without such a gap, a launch of the largest would wait.
CLUSTER_BLOCKS = 8

SOURCE = f"""
__device__ unsigned long long nanoseconds() {{
  unsigned long long now;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  return now;
}}

extern "C" __global__ void
#if __CUDA_ARCH__ >= 900
__cluster_dims__({CLUSTER_BLOCKS}, 1, 1)
#endif
occupy(int* multiprocessors, int duration) {{
  int id;
  asm volatile("mov.u32 %0, %%smid;" : "=r"(id));
  multiprocessors[blockIdx.x] = id;
  const unsigned long long end = nanoseconds() + duration;
  while (nanoseconds() < end) __nanosleep(10000);
}}
"""


class Occupier:
    """Each block takes all of a multiprocessor's shared memory, for a short burst at a time."""

    def __init__(self):
        properties = torch.cuda.get_device_properties()
        self.blocks = properties.multi_processor_count * 3 // 4 // CLUSTER_BLOCKS * CLUSTER_BLOCKS
        self._shared_bytes = properties.shared_memory_per_block_optin
        self._multiprocessors = torch.zeros(self.blocks, dtype=torch.int32, device="cuda")
        self._stream = torch.cuda.Stream(priority=-1)  # So that each burst gets its place back.
        self._kernel = torch.cuda._compile_kernel(SOURCE, "occupy")
        self._kernel.set_shared_memory_config(self._shared_bytes)
        torch.cuda.synchronize()

    def _enqueue_burst(self):
        arguments = [self._multiprocessors, int(1e9 * BURST_SECONDS)]
        self._kernel((self.blocks, 1, 1), (1, 1, 1), arguments, self._shared_bytes, self._stream)
        return self._stream.record_event()

    def run_until(self, is_done):
        """Returns the share of the time for which the multiprocessors were held."""
        start, bursts = time.monotonic(), [self._enqueue_burst()]
        while not is_done():
            bursts.append(self._enqueue_burst())
            bursts[-2].synchronize()
        bursts[-1].synchronize()
        share = len(bursts) * BURST_SECONDS / (time.monotonic() - start)
        assert len(set(self._multiprocessors.tolist())) == self.blocks
        return share
