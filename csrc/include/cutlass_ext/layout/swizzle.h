// The bank swizzle that TMA and wgmma use in shared memory.
#pragma once

#include "cutlass_ext/common.h"

namespace cutlass_ext {

inline constexpr int kChunkBytes = 16;   // The unit of swizzling and of alignment.
inline constexpr int kSectorBytes = 32;  // The unit in which L2 holds memory.
inline constexpr int kLineBytes = 128;   // One pass over the banks.

// Where byte `offset` of a tile with rows of `kRowBytes` lies. Eight rows' chunks of one column
// fall into distinct banks.
template <int kRowBytes>
CUTLASS_EXT_HOST_DEVICE constexpr int swizzle(int offset) {
  static_assert(kRowBytes <= kLineBytes);
  constexpr int kMask = kRowBytes > kChunkBytes ? kRowBytes - kChunkBytes : 0;
  return offset ^ ((offset >> 3) & kMask);
}

}  // namespace cutlass_ext
