// Widens weights, and rounds rows of activations to 8 bits, at the speed of memory.
#pragma once

#include <cuda_fp8.h>
#include <cuda/std/limits>

#include "cutlass_ext/epilogue/activation.cuh"
#include "cutlass_ext/epilogue/convert.cuh"
#include "cutlass_ext/transform/quantized_params.h"
#include "cutlass_ext/transform/repack.cuh"
#include "cutlass_ext/transform/widen.cuh"

namespace cutlass_ext::quantized {

// Eight weights, at the front of a chunk.
template <class Widen>
CUTLASS_EXT_DEVICE uint4 load_octet(const WidenParams& params, repack::Unit unit) {
  const TensorView& view = params.source;
  const auto* source =
      view.at<const uint8_t>(unit.batch, unit.down, unit.across * (4 * kOctet / Widen::kPerWord));
  if constexpr (Widen::kHasGroups) return {*reinterpret_cast<const uint32_t*>(source)};
  const int count = min(params.length - unit.across * kOctet, kOctet);
  if (count < kOctet || view.column_stride != 1 ||
      reinterpret_cast<uintptr_t>(source) % kOctet != 0)
    return repack::load_chunk(source, view.column_stride, count);
  const auto words = *reinterpret_cast<const uint2*>(source);
  return {words.x, words.y};
}

template <class Half>
__global__ void __launch_bounds__(kWidenThreads)
    widen_kernel(const __grid_constant__ WidenParams params) {
  const int first = static_cast<int>(blockIdx.x * kWidenThreads * kUnitsPerThread + threadIdx.x);
  arch::await_previous_kernel();
  visit_widener<Half>(params.source.dtype, [&]<class Widen>(Widen) {
    repack::Unit units[kUnitsPerThread];
    uint4 octets[kUnitsPerThread];
    uint32_t scales[kUnitsPerThread] = {};
#pragma unroll
    for (int i = 0; i < kUnitsPerThread; ++i) {
      units[i] = repack::Unit::of(params, min(first + i * kWidenThreads, params.units - 1));
      octets[i] = load_octet<Widen>(params, units[i]);
      if (params.scales)
        scales[i] = *params.scales.at<const uint32_t>({}, units[i].down,
                                                      units[i].across / (kGroupDepth / kOctet));
    }
#pragma unroll
    for (int i = 0; i < kUnitsPerThread; ++i) {
      if (first + i * kWidenThreads >= params.units) break;
      const Widen widen(scales[i]);
      const uint4 chunk = repack::make_chunk<uint32_t>([&](int pair) -> uint32_t {
        const uint32_t bits = widen(octets[i], pair);
        if (Widen::kHasGroups || !params.scales) return bits;
        const auto& values = reinterpret_cast<const Pair<Half>&>(bits);
        const float scale = __uint_as_float(scales[i]);
        return round_pair<Half>(static_cast<float>(values.first) * scale,
                                static_cast<float>(values.second) * scale);
      });
      *reinterpret_cast<uint4*>(params.destination.at<Half>(units[i].batch, units[i].down,
                                                            units[i].across * kOctet)) = chunk;
    }
  });
}

// As integers, the magnitudes of floats are in order, with NaN above the rest.
CUTLASS_EXT_DEVICE float largest_in_block(uint32_t magnitude) {
  __shared__ uint32_t of_warps[kWarpSize];
  const auto largest_in_warp = [](uint32_t value) {
#pragma unroll
    for (int distance = kWarpSize / 2; distance > 0; distance /= 2)
      value = max(value, __shfl_xor_sync(~0U, value, distance));
    return value;
  };
  magnitude = largest_in_warp(magnitude);
  if (arch::lane_index() == 0) of_warps[threadIdx.x / kWarpSize] = magnitude;
  __syncthreads();
  const bool is_warp = arch::lane_index() * kWarpSize < blockDim.x;
  return __uint_as_float(largest_in_warp(is_warp ? of_warps[arch::lane_index()] : 0));
}

// A block takes a row, and keeps its last span in registers: all of it, unless it is very long.
template <class T>
__global__ void __launch_bounds__(kMaxRowThreads)
    round_rows_kernel(const __grid_constant__ RowParams params) {
  using Bits = UnsignedOfSize<sizeof(T)>;
  constexpr int kPerChunk = repack::kPerChunk<Bits>;
  const int64_t step = blockDim.x * kPerChunk;
  const int64_t own = threadIdx.x * kPerChunk;
  T values[kUnitsPerThread][kPerChunk];
  const auto load = [&](int64_t span) {
#pragma unroll
    for (int i = 0; i < kUnitsPerThread; ++i) {
      const int64_t position = span + i * step + own;
      const uint4 chunk =
          position >= params.length
              ? uint4{}
              : repack::load_chunk(params.source.at<const Bits>({}, blockIdx.x, position),
                                   params.source.column_stride,
                                   static_cast<int>(params.length - position));
      memcpy(values[i], &chunk, sizeof(chunk));
    }
  };

  arch::await_previous_kernel();
  uint32_t magnitude = 0;
  int64_t span = 0;
  for (;; span += kUnitsPerThread * step) {
    load(span);
#pragma unroll
    for (int i = 0; i < kUnitsPerThread * kPerChunk; ++i)
      magnitude =
          max(magnitude, __float_as_uint(static_cast<float>(values[i / kPerChunk][i % kPerChunk])) &
                             INT32_MAX);
    if (span + kUnitsPerThread * step >= params.length) break;
  }
  const bool is_int8 = params.destination.dtype == DType::kInt8;
  const float scale = max_or_nan(largest_in_block(magnitude) / (is_int8 ? 127 : 448),
                                 cuda::std::numeric_limits<float>::min());
  if (threadIdx.x == 0) params.scales[blockIdx.x] = scale;

  const float inverse = 1 / scale;
  for (;; load(span -= kUnitsPerThread * step)) {
#pragma unroll
    for (int i = 0; i < kUnitsPerThread; ++i) {
      const int64_t position = span + i * step + own;
      // The product reads whole chunks.
      if (position / kChunkBytes * kChunkBytes >= params.length) break;
      UnsignedOfSize<kPerChunk> bytes = 0;
      visit_either<true, false>(is_int8, [&](auto to_int8) {
#pragma unroll
        for (int j = 0; j < kPerChunk; j += 2) {
          const float2 pair{static_cast<float>(values[i][j]) * inverse,
                            static_cast<float>(values[i][j + 1]) * inverse};
          const decltype(bytes) rounded =
              to_int8.value ? round_pair<int8_t>(pair.x, pair.y)
                            : __nv_cvt_float2_to_fp8x2(pair, __NV_SATFINITE, __NV_E4M3);
          bytes |= rounded << 8 * j;
        }
      });
      *reinterpret_cast<decltype(bytes)*>(
          params.destination.at<uint8_t>({}, blockIdx.x, position)) = bytes;
    }
    if (span == 0) break;
  }
}

}  // namespace cutlass_ext::quantized
