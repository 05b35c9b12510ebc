// Rounding of finished values to the result's type, two at a time.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda/std/type_traits>

#include "cutlass_ext/epilogue/fragment.cuh"

namespace cutlass_ext {

// Rounds to nearest even and saturates. A NaN becomes 0.
CUTLASS_EXT_DEVICE int8_t saturate(float value) {
  int result = 0;
  asm("cvt.rni.sat.s8.f32 %0, %1;" : "=r"(result) : "f"(value));
  return static_cast<int8_t>(result);
}

CUTLASS_EXT_DEVICE int8_t saturate(int32_t value) {
  return static_cast<int8_t>(min(max(value, INT8_MIN), INT8_MAX));
}

// Two neighbouring results, as the bits to store.
template <class Result, class Value>
CUTLASS_EXT_DEVICE auto round_pair(Value first, Value second) {
  const auto bits = [](auto pair) {
    return reinterpret_cast<const UnsignedOfSize<sizeof(pair)>&>(pair);
  };
  if constexpr (cuda::std::is_same_v<Result, __half>) {
    return bits(__floats2half2_rn(first, second));
  } else if constexpr (cuda::std::is_same_v<Result, __nv_bfloat16>) {
    return bits(__floats2bfloat162_rn(first, second));
  } else if constexpr (cuda::std::is_same_v<Result, int8_t>) {
    return bits(Pair<int8_t>{saturate(first), saturate(second)});
  } else {
    return bits(Pair<Result>{static_cast<Result>(first), static_cast<Result>(second)});
  }
}

}  // namespace cutlass_ext
