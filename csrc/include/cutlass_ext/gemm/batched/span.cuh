// A run of 16-bit elements in global memory, and its image in shared memory.
#pragma once

#include "cutlass_ext/arch/copy.cuh"
#include "cutlass_ext/gemm/batched/params.h"

namespace cutlass_ext::batched {

// The image is misaligned as the run is, so all but the ends move as whole chunks. Lines of whole
// chunks would share their banks, so an image of those is swizzled.
class Span {
 public:
  CUTLASS_EXT_DEVICE Span(char* shared, int region, void* first, int64_t elements, bool is_swizzled)
      : shared_(shared),
        begin_(region + static_cast<int>(reinterpret_cast<uintptr_t>(first) % kChunkBytes)),
        end_(begin_ + static_cast<int>(elements) * kElementBytes),
        global_(static_cast<char*>(first) - begin_),
        swizzled_bits_(is_swizzled ? kLineBytes - kChunkBytes : 0) {}

  // The offset in shared memory of an element, before any swizzle.
  CUTLASS_EXT_DEVICE int offset_of(int element) const { return begin_ + element * kElementBytes; }

  template <class T>
  CUTLASS_EXT_DEVICE T* at(int offset) const {
    return reinterpret_cast<T*>(shared_ + (offset ^ (offset >> 3 & swizzled_bits_)));
  }

  // For an image that is known not to be swizzled.
  CUTLASS_EXT_DEVICE uint16_t& plain_at(int offset) const {
    return *reinterpret_cast<uint16_t*>(shared_ + offset);
  }

  // These two are called by the whole block.

  CUTLASS_EXT_DEVICE void start_loading() const {
    for_each_part(
        [&](int offset) { arch::copy_async_if(true, at<char>(offset), global_ + offset); },
        [&](int offset) {
          *at<uint16_t>(offset) = *reinterpret_cast<const uint16_t*>(global_ + offset);
        });
  }

  CUTLASS_EXT_DEVICE void store() const {
    for_each_part(
        [&](int offset) { __stwb(reinterpret_cast<uint4*>(global_ + offset), *at<uint4>(offset)); },
        [&](int offset) {
          *reinterpret_cast<uint16_t*>(global_ + offset) = *at<uint16_t>(offset);
        });
  }

 private:
  template <class Chunk, class Element>
  CUTLASS_EXT_DEVICE void for_each_part(Chunk chunk, Element element) const {
    constexpr int kPerChunk = kChunkBytes / kElementBytes;
    const int thread = static_cast<int>(threadIdx.x);
    const int head_end = min(round_up(begin_, kChunkBytes), end_);
    const int tail = max(end_ & -kChunkBytes, head_end);
#pragma unroll 4
    for (int offset = head_end + thread * kChunkBytes; offset < tail;
         offset += static_cast<int>(blockDim.x) * kChunkBytes)
      chunk(offset);
    const bool takes_head = thread < kPerChunk;
    const int offset = (takes_head ? begin_ : tail - kChunkBytes) + thread * kElementBytes;
    if (offset < (takes_head ? head_end : end_)) element(offset);
  }

  char* shared_;
  int begin_;
  int end_;
  char* global_;  // Less begin_, so that the same offsets serve.
  int swizzled_bits_;
};

}  // namespace cutlass_ext::batched
