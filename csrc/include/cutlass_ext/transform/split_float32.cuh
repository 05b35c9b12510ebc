// Writes a float32 as the exact sum of three bfloat16 numbers.
#pragma once

#include <cuda_bf16.h>

#include "cutlass_ext/epilogue/fragment.cuh"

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

// Calls `body` with the planes of each of the six leading products. The small ones go first,
// because the tensor cores truncate whatever is far below the running sum.
template <class Body>
CUTLASS_EXT_DEVICE void for_each_plane_product(Body body) {
#pragma unroll
  for (int order = kFloat32Planes - 1; order >= 0; --order) {
#pragma unroll
    for (int plane = 0; plane <= order; ++plane) body(plane, order - plane);
  }
}

// Splitting turns an infinity into NaN and can overflow early, always leaving a sum that is not
// finite. Tells the whole warp. Sums outside the first `rows` x `columns` can be anything.
template <int kColumns>
CUTLASS_EXT_DEVICE bool has_lost_sums(const Fragment<float, kColumns>& sums, int rows,
                                      int columns) {
  const int own_columns = arch::unhoistable(columns - lane_column());
  bool is_lost = false;
#pragma unroll
  for (int i = 0; i < sums.kSize; ++i) {
    const bool is_inside = i / 2 % 2 * 8 < rows - lane_row() && i / 4 * 8 + i % 2 < own_columns;
    is_lost |= is_inside & !isfinite(sums.values[i]);
  }
  return __any_sync(~0U, is_lost);
}

}  // namespace cutlass_ext
