// Qualifiers and integer helpers that host and device code share.
#pragma once

#include <cstdint>
#include <type_traits>

#ifdef __CUDACC__
#define CUTLASS_EXT_HOST_DEVICE __host__ __device__ __forceinline__
#define CUTLASS_EXT_DEVICE __device__ __forceinline__
#else
#define CUTLASS_EXT_HOST_DEVICE inline
#endif

namespace cutlass_ext {

inline constexpr int kWarpSize = 32;

template <int kBytes>
using UnsignedOfSize = std::conditional_t<
    kBytes <= 2, std::conditional_t<kBytes == 1, uint8_t, uint16_t>,
    std::conditional_t<kBytes <= 8, std::conditional_t<kBytes == 4, uint32_t, uint64_t>,
                       __uint128_t>>;

template <class T, class U>
CUTLASS_EXT_HOST_DEVICE constexpr auto ceil_div(T value, U divisor) {
  return (value + divisor - 1) / divisor;
}

template <class T, class U>
CUTLASS_EXT_HOST_DEVICE constexpr auto round_up(T value, U multiple) {
  return ceil_div(value, multiple) * multiple;
}

}  // namespace cutlass_ext
