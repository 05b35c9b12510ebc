// Synchronisation within a block, within a cluster and between kernels.
#pragma once

#include <cuda/ptx>

#include "cutlass_ext/common.h"

namespace cutlass_ext::arch {

CUTLASS_EXT_DEVICE uint32_t shared_address(const void* pointer) {
  return static_cast<uint32_t>(__cvta_generic_to_shared(pointer));
}

// The same place in the shared memory of another block of the cluster.
CUTLASS_EXT_DEVICE uint32_t address_in_block(const void* shared, int block_rank) {
  uint32_t address = shared_address(shared);
  asm("mapa.shared::cluster.u32 %0, %0, %1;" : "+r"(address) : "r"(block_rank));
  return address;
}

CUTLASS_EXT_DEVICE int lane_index() { return static_cast<int>(threadIdx.x % kWarpSize); }

// Keeps the compiler from computing what depends on `value` ahead of a loop, in registers that the
// main loop needs.
CUTLASS_EXT_DEVICE int unhoistable(int value) {
  asm volatile("" : "+r"(value));
  return value;
}

template <class T>
CUTLASS_EXT_DEVICE const T* unhoistable(const T* pointer) {
  asm volatile("" : "+l"(pointer));
  __builtin_assume(__isGlobal(pointer));
  return pointer;
}

// Or the compiler finds the value anew at each use, from a slow special register.
template <class Integer>
CUTLASS_EXT_DEVICE Integer held_in_register(Integer value) {
  return __shfl_sync(~0U, value, 0);
}

CUTLASS_EXT_DEVICE char* held_in_register(char* shared) {
  return static_cast<char*>(__cvta_shared_to_generic(held_in_register(shared_address(shared))));
}

// Keeps uses of the registers from moving up: out of a loop, or across the wait for a wgmma, which
// the compiler does not know to be asynchronous.
CUTLASS_EXT_DEVICE void pin(float& value) { asm volatile("" : "+f"(value)::"memory"); }
CUTLASS_EXT_DEVICE void pin(int32_t& value) { asm volatile("" : "+r"(value)::"memory"); }
CUTLASS_EXT_DEVICE void pin(uint32_t& value) { asm volatile("" : "+r"(value)::"memory"); }

template <class T, int kCount>
CUTLASS_EXT_DEVICE void pin(T (&values)[kCount]) {
#pragma unroll
  for (T& value : values) pin(value);
}

// The shuffle tells the compiler that the value is uniform, which keeps it in a uniform register.
CUTLASS_EXT_DEVICE int warp_index() {
  return held_in_register(static_cast<int>(threadIdx.x / kWarpSize));
}

// The value of the lane at the caller's place in another quad. A constant `quad` takes no register.
CUTLASS_EXT_DEVICE uint32_t from_quad(uint32_t value, int quad) {
  asm volatile("shfl.sync.idx.b32 %0, %0, %1, 0x31F, 0xffffffff;" : "+r"(value) : "r"(4 * quad));
  return value;
}

// True in one lane of a converged warp, the same lane every time.
CUTLASS_EXT_DEVICE bool elect_one() {
  uint32_t elected = 0;
  asm volatile("{.reg .pred p; elect.sync _|p, 0xffffffff; selp.b32 %0, 1, 0, p;}" : "=r"(elected));
  return elected != 0;
}

template <class Scope = cuda::ptx::scope_cta_t>
CUTLASS_EXT_DEVICE void mbarrier_wait(uint64_t* barrier, uint32_t parity, Scope scope = {}) {
#ifdef CUTLASS_EXT_DEBUG
  constexpr long long kPatienceCycles = 4'000'000'000;
  const long long start = clock64();
#endif
  while (!cuda::ptx::mbarrier_try_wait_parity(cuda::ptx::sem_acquire, scope, barrier, parity)) {
#ifdef CUTLASS_EXT_DEBUG
    if (clock64() - start > kPatienceCycles) __trap();
#endif
  }
}

// Arrives on the same barrier in another block of the cluster. cuda::ptx offers this at cluster
// scope only, whose memory fence would stall the main loop.
CUTLASS_EXT_DEVICE void mbarrier_arrive_at(uint64_t* barrier, int block_rank) {
  asm volatile(
      "mbarrier.arrive.shared::cluster.b64 _, [%0];" ::"r"(address_in_block(barrier, block_rank))
      : "memory");
}

CUTLASS_EXT_DEVICE void named_barrier_sync(int name, int threads) {
  asm volatile("bar.sync %0, %1;" ::"r"(name), "r"(threads) : "memory");
}

// The same for warps that wait at different places in the code.
CUTLASS_EXT_DEVICE void unaligned_barrier_sync(int name, int threads) {
  asm volatile("barrier.sync %0, %1;" ::"r"(name), "r"(threads) : "memory");
}

CUTLASS_EXT_DEVICE void named_barrier_arrive(int name, int threads) {
  asm volatile("bar.arrive %0, %1;" ::"r"(name), "r"(threads) : "memory");
}

// The two halves of the cluster's barrier, which publishes no writes to memory.
CUTLASS_EXT_DEVICE void cluster_arrive() {
  cuda::ptx::barrier_cluster_arrive(cuda::ptx::sem_relaxed);
}

CUTLASS_EXT_DEVICE void cluster_wait() { cuda::ptx::barrier_cluster_wait(); }

// A kernel may start while its predecessor in the stream still runs. It calls this before it reads
// or writes global memory.
CUTLASS_EXT_DEVICE void wait_for_previous_kernel() {
#if __CUDA_ARCH__ >= 900
  cudaGridDependencySynchronize();
#endif
}

// The successor starts once a thread of every block has called this, or the block has ended.
CUTLASS_EXT_DEVICE void admit_next_kernel() {
#if __CUDA_ARCH__ >= 900
  cudaTriggerProgrammaticLaunchCompletion();
#endif
}

// Admitting the successor any sooner only crowds the multiprocessors.
CUTLASS_EXT_DEVICE void await_previous_kernel() {
  wait_for_previous_kernel();
  admit_next_kernel();
}

template <int kRegisters>
CUTLASS_EXT_DEVICE void grow_registers() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(kRegisters));
}

template <int kRegisters>
CUTLASS_EXT_DEVICE void shrink_registers() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(kRegisters));
}

}  // namespace cutlass_ext::arch
