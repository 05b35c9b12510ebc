// One warp's sums, and a step of K on the tensor cores through mma.sync.
#pragma once

#include <cuda_fp8.h>

#include "cutlass_ext/arch/mma.cuh"
#include "cutlass_ext/epilogue/fragment.cuh"
#include "cutlass_ext/gemm/config.cuh"

namespace cutlass_ext {

inline constexpr int kMmaStepBytes = 32;

template <class Sum, int kRows, int kColumns>
struct WarpTile {
  static constexpr int kSlabs = kRows / kFragmentRows;

  Fragment<Sum, kColumns> slabs[kSlabs] = {};

  template <class Other>
  CUTLASS_EXT_DEVICE void add(const WarpTile<Other, kRows, kColumns>& other) {
#pragma unroll
    for (int slab = 0; slab < kSlabs; ++slab) {
#pragma unroll
      for (int i = 0; i < slabs[0].kSize; ++i) slabs[slab].values[i] += other.slabs[slab].values[i];
    }
  }
};

// 32 bytes of K as the tensor cores take them: a lane holds two words of every eighth row.
template <int kRows>
struct Words {
  uint32_t words[kRows / 8][2];

  template <class Function>
  CUTLASS_EXT_DEVICE Words mapped(Function function) const {
    Words result = *this;
#pragma unroll
    for (int i = 0; i < kRows / 4; ++i) result.words[i / 2][i % 2] = function(words[i / 2][i % 2]);
    return result;
  }

  // Half of the fp8 values as float16, which holds them exactly.
  CUTLASS_EXT_DEVICE Words widened(DType dtype, int half) const {
    return mapped([&](uint32_t word) {
      const auto pair = static_cast<__nv_fp8x2_storage_t>(word >> (16 * half));
      const __half2_raw wide = dtype == DType::kE4M3 ? __nv_cvt_fp8x2_to_halfraw2(pair, __NV_E4M3)
                                                     : __nv_cvt_fp8x2_to_halfraw2(pair, __NV_E5M2);
      return wide.x | uint32_t{wide.y} << 16;
    });
  }
};

template <class Sum, int kRows, int kColumns, class Instruction>
CUTLASS_EXT_DEVICE void multiply_words(WarpTile<Sum, kRows, kColumns>& tile, const Words<kRows>& a,
                                       const Words<kColumns>& b, Instruction instruction) {
#pragma unroll
  for (int slab = 0; slab < tile.kSlabs; ++slab) {
    const auto& upper = a.words[2 * slab];
    const auto& lower = a.words[2 * slab + 1];
    const uint32_t rows[4] = {upper[0], lower[0], upper[1], lower[1]};
#pragma unroll
    for (int group = 0; group < kColumns / 8; ++group) {
      instruction(&tile.slabs[slab].at(0, group, 0), rows, b.words[group]);
    }
  }
}

// The dtypes tell the two kinds of fp8 apart.
template <Arithmetic kArithmetic, class Tile, class A, class B>
CUTLASS_EXT_DEVICE void mma_step(Tile& sums, const A& a, const B& b, DType a_dtype, DType b_dtype) {
  if constexpr (kArithmetic == Arithmetic::kFloat16) {
    multiply_words(sums, a, b, arch::MmaFloat16{});
  } else if constexpr (kArithmetic == Arithmetic::kBFloat16) {
    multiply_words(sums, a, b, arch::MmaBFloat16{});
  } else if constexpr (kArithmetic == Arithmetic::kTf32) {
    const auto round = [](uint32_t word) { return arch::round_to_tf32(word); };
    multiply_words(sums, a.mapped(round), b.mapped(round), arch::MmaTf32{});
  } else if constexpr (kArithmetic == Arithmetic::kFp8) {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      multiply_words(sums, a.widened(a_dtype, half), b.widened(b_dtype, half), arch::MmaFloat16{});
    }
  } else {
    multiply_words(sums, a, b, arch::MmaInt8{});
  }
}

}  // namespace cutlass_ext
