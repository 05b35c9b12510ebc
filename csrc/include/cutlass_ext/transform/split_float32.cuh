// Writes a float32 as the exact sum of three bfloat16 numbers.
#pragma once

#include <cuda_bf16.h>

#include "cutlass_ext/gemm/kernel_shape.h"

namespace cutlass_ext {

// Both operands are scaled first. That lifts the last bit of a subnormal into bfloat16's range,
// and keeps tiny products clear of the tensor cores' truncation. Results over 2^88 then overflow,
// and are repaired like infinities.
inline constexpr float kSplitScale = 0x1p20F;
inline constexpr float kSplitProductScale = 1 / (kSplitScale * kSplitScale);

// Each plane holds a pair of bfloat16, `first` in the low half. Plane 0 is the largest.
CUTLASS_EXT_DEVICE void split_float32(float first, float second,
                                      uint32_t (&planes)[kFloat32Planes]) {
  first *= kSplitScale;
  second *= kSplitScale;
#pragma unroll
  for (uint32_t& plane : planes) {
    const __nv_bfloat162 rounded = __floats2bfloat162_rn(first, second);
    plane = reinterpret_cast<const uint32_t&>(rounded);
    first -= __uint_as_float(plane << 16);
    second -= __uint_as_float(plane & 0xFFFF0000U);
  }
}

}  // namespace cutlass_ext
