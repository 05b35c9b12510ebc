// Asynchronous copies and prefetches.
#pragma once

#include <cuda.h>

#include "cutlass_ext/arch/sync.cuh"

namespace cutlass_ext::arch {

// A position in a tensor map: along a line, the line, and the two batch levels.
struct BoxCoord {
  int x;
  int y;
  int inner;
  int outer;
};

CUTLASS_EXT_DEVICE void prefetch_tensor_map(const CUtensorMap* map) {
  asm volatile("prefetch.tensormap [%0];" ::"l"(map) : "memory");
}

CUTLASS_EXT_DEVICE void tma_prefetch(const CUtensorMap* map, BoxCoord at, uint64_t policy) {
  asm volatile(
      "cp.async.bulk.prefetch.tensor.4d.L2.global.L2::cache_hint [%0, {%1, %2, %3, %4}], %5;" ::"l"(
          map),
      "r"(at.x), "r"(at.y), "r"(at.inner), "r"(at.outer), "l"(policy)
      : "memory");
}

CUTLASS_EXT_DEVICE void tma_load(void* box, const CUtensorMap* map, BoxCoord at, uint64_t* barrier,
                                 uint64_t policy) {
  asm volatile(
      "cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint"
      " [%0], [%1, {%2, %3, %4, %5}], [%6], %7;" ::"r"(shared_address(box)),
      "l"(map), "r"(at.x), "r"(at.y), "r"(at.inner), "r"(at.outer), "r"(shared_address(barrier)),
      "l"(policy)
      : "memory");
}

// Writes the box, and signals the barrier, in every block whose bit is set in `receivers`.
CUTLASS_EXT_DEVICE void tma_multicast(void* box, const CUtensorMap* map, BoxCoord at,
                                      uint64_t* barrier, uint16_t receivers, uint64_t policy) {
  asm volatile(
      "cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes"
      ".multicast::cluster.L2::cache_hint [%0], [%1, {%2, %3, %4, %5}], [%6], %7, %8;" ::"r"(
          shared_address(box)),
      "l"(map), "r"(at.x), "r"(at.y), "r"(at.inner), "r"(at.outer), "r"(shared_address(barrier)),
      "h"(receivers), "l"(policy)
      : "memory");
}

CUTLASS_EXT_DEVICE void tma_store(const CUtensorMap* map, BoxCoord at, const void* box) {
  cuda::ptx::cp_async_bulk_tensor(cuda::ptx::space_global, cuda::ptx::space_shared, map,
                                  {at.x, at.y, at.inner, at.outer}, box);
  cuda::ptx::cp_async_bulk_commit_group();
}

// Returns once at most `kUnread` of this thread's stores have yet to read shared memory.
template <int kUnread>
CUTLASS_EXT_DEVICE void tma_store_wait() {
  cuda::ptx::cp_async_bulk_wait_group_read(cuda::ptx::n32_t<kUnread>{});
}

#if __CUDA_ARCH__ >= 900
inline constexpr bool kHasStoreMatrices = true;
#else
inline constexpr bool kHasStoreMatrices = false;
#endif

inline constexpr char kTransposed[] = ".trans";
inline constexpr char kAsStored[] = "";

// Stores four 8 x 8 matrices of 16-bit elements. Lane i gives the address of their i-th row.
template <bool kTransposes = false>
CUTLASS_EXT_DEVICE void store_matrices(void* row, uint32_t m0, uint32_t m1, uint32_t m2,
                                       uint32_t m3) {
  asm volatile("stmatrix.sync.aligned.m8n8.x4%5.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(
                   shared_address(row)),
               "r"(m0), "r"(m1), "r"(m2), "r"(m3), "C"(kTransposes ? kTransposed : kAsStored)
               : "memory");
}

// Of an 8 x 8 matrix of 16-bit elements, of which each lane holds two.
CUTLASS_EXT_DEVICE uint32_t transposed_matrix(uint32_t pair) {
  asm volatile("movmatrix.sync.aligned.m8n8.trans.b16 %0, %0;" : "+r"(pair));
  return pair;
}

// The reverse of store_matrices. With `kTransposes` each matrix arrives transposed.
template <bool kTransposes>
CUTLASS_EXT_DEVICE void load_matrices(const void* row, uint32_t& m0, uint32_t& m1, uint32_t& m2,
                                      uint32_t& m3) {
#if __CUDA_ARCH__ >= 750
  asm volatile("ldmatrix.sync.aligned.m8n8.x4%5.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(m0), "=r"(m1), "=r"(m2), "=r"(m3)
               : "r"(shared_address(row)), "C"(kTransposes ? kTransposed : kAsStored)
               : "memory");
#else
  const auto element = [&](int matrix, int i, int j) -> uint32_t {
    const uint32_t line = __shfl_sync(~0U, shared_address(row), 8 * matrix + (kTransposes ? j : i));
    return static_cast<const uint16_t*>(__cvta_shared_to_generic(line))[kTransposes ? i : j];
  };
  const auto word = [&](int matrix) {
    const int i = lane_index() / 4;
    const int j = lane_index() % 4 * 2;
    return element(matrix, i, j) | element(matrix, i, j + 1) << 16;
  };
  m0 = word(0), m1 = word(1), m2 = word(2), m3 = word(3);
#endif
}

// Before compute capability 8.0 the copies below are done at once, and there is nothing to wait
// for.

// Fills 16 bytes of shared memory: the first `bytes` from `source`, the rest with zeros.
// It goes through L1, or a small operand that every warp reads would queue at one slice of L2.
CUTLASS_EXT_DEVICE void copy_async(uint32_t destination, const void* source, int bytes) {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.ca.shared.global [%0], [%1], 16, %2;" ::"r"(destination), "l"(source),
               "r"(bytes)
               : "memory");
#else
  const uint4 chunk = bytes > 0 ? __ldca(static_cast<const uint4*>(source)) : uint4{};
  const auto kept = [&](int first) { return __funnelshift_lc(~0U, 0, 8 * max(bytes - first, 0)); };
  *static_cast<uint4*>(__cvta_shared_to_generic(destination)) = {
      chunk.x & kept(0), chunk.y & kept(4), chunk.z & kept(8), chunk.w & kept(12)};
#endif
}

// A whole chunk, which takes a fraction of the instructions. It leaves L1 alone.
CUTLASS_EXT_DEVICE void copy_async_if(bool condition, void* destination, const void* source) {
#if __CUDA_ARCH__ >= 800
  asm volatile(
      "{.reg .pred p; setp.ne.b32 p, %0, 0; @p cp.async.cg.shared.global [%1], [%2], 16;}" ::"r"(
          int{condition}),
      "r"(shared_address(destination)), "l"(source)
      : "memory");
#else
  if (condition) *static_cast<uint4*>(destination) = *static_cast<const uint4*>(source);
#endif
}

CUTLASS_EXT_DEVICE void copy_async_commit() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.commit_group;" ::: "memory");
#endif
}

template <int kInFlight>
CUTLASS_EXT_DEVICE void copy_async_wait() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_group %0;" ::"n"(kInFlight) : "memory");
#endif
}

// A predicated store. Written as `if`, it would become a branch around its address arithmetic.
template <class Bits>
CUTLASS_EXT_DEVICE void store_if(bool condition, Bits* address, Bits value) {
  asm volatile(
      "{.reg .pred p; setp.ne.b32 p, %0, 0; @p st.global.b%3 [%1], %2;}" ::"r"(int{condition}),
      "l"(address), "r"(uint32_t{value}), "n"(8 * sizeof(Bits))
      : "memory");
}

CUTLASS_EXT_DEVICE void store_if(bool condition, uint64_t* address, uint64_t value) {
  if (condition) *address = value;
}

CUTLASS_EXT_DEVICE void store_if(bool condition, uint4* address, uint4 value) {
  asm volatile(
      "{.reg .pred p; setp.ne.b32 p, %0, 0; @p st.global.v4.b32 [%1], {%2, %3, %4, %5};}" ::"r"(
          int{condition}),
      "l"(address), "r"(value.x), "r"(value.y), "r"(value.z), "r"(value.w)
      : "memory");
}

// A predicated load, whose result stays untouched so that nothing waits for it yet.
template <class T>
CUTLASS_EXT_DEVICE void load_if(bool condition, const T* address, uint32_t& bits) {
  asm volatile("{.reg .pred p; setp.ne.b32 p, %1, 0; @p ld.global.u%3 %0, [%2];}"
               : "+r"(bits)
               : "r"(int{condition}), "l"(address), "n"(8 * sizeof(T))
               : "memory");
}

// Writes to an address_in_block(), and counts the bytes on a barrier of that block.
CUTLASS_EXT_DEVICE void send(uint32_t address, uint4 value, uint32_t barrier) {
  asm volatile(
      "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.b32"
      " [%0], {%1, %2, %3, %4}, [%5];" ::"r"(address),
      "r"(value.x), "r"(value.y), "r"(value.z), "r"(value.w), "r"(barrier)
      : "memory");
}

// Into L2 alone, which is safe while the previous kernel is still writing.
CUTLASS_EXT_DEVICE void prefetch(const void* address) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
}

}  // namespace cutlass_ext::arch
