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
  arch::RowWords words[kRows / 8];

  // `element(i, k)` gives element `k` of row lane_row() + 8 * i, of 32 or 64 bits.
  template <class Element>
  static CUTLASS_EXT_DEVICE Words of_elements(Element element) {
    Words result;
    const int k = arch::lane_index() % 4;
#pragma unroll
    for (int i = 0; i < kRows / 8; ++i) {
      const auto first = element(i, k);
      result.words[i][0] = static_cast<uint32_t>(first);
      if constexpr (sizeof(first) == sizeof(uint64_t)) {
        result.words[i][1] = static_cast<uint32_t>(first >> 32);
      } else {
        result.words[i][1] = element(i, k + 4);
      }
    }
    return result;
  }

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

// The instruction's result from the CUDA cores: the lanes pass their words round. Those of a
// row's lanes after the first `holders` are skipped.
template <class Instruction, class Sum, int kRows, int kColumns>
CUTLASS_EXT_DEVICE void multiply_by_lanes(WarpTile<Sum, kRows, kColumns>& tile,
                                          const Words<kRows>& a, const Words<kColumns>& b,
                                          int holders = kLanesPerRow) {
  const auto fetch = [](arch::RowWords& copy, const arch::RowWords& words, int lane) {
    copy[0] = __shfl_sync(~0U, words[0], lane);
    copy[1] = __shfl_sync(~0U, words[1], lane);
  };
#pragma unroll 1
  for (int holder = 0; holder < holders; ++holder) {
    Words<kRows> rows;
#pragma unroll
    for (int i = 0; i < kRows / 8; ++i) fetch(rows.words[i], a.words[i], 4 * lane_row() + holder);
#pragma unroll
    for (int j = 0; j < kColumns / 4; ++j) {
      arch::RowWords column;
      fetch(column, b.words[j / 2], 4 * (lane_column() + j % 2) + holder);
#pragma unroll
      for (int i = 0; i < kRows / 8; ++i)
        Instruction::add_products(tile.slabs[i / 2].at(i % 2, j / 2, j % 2), rows.words[i], column);
    }
  }
}

template <class Instruction, class Sum, int kRows, int kColumns>
CUTLASS_EXT_DEVICE void multiply_words(WarpTile<Sum, kRows, kColumns>& tile, const Words<kRows>& a,
                                       const Words<kColumns>& b) {
  if constexpr (arch::kCapability < Instruction::kSince) {
    multiply_by_lanes<Instruction>(tile, a, b);
  } else {
#pragma unroll
    for (int slab = 0; slab < tile.kSlabs; ++slab) {
#pragma unroll
      for (int group = 0; group < kColumns / 8; ++group) {
        Instruction::multiply(&tile.slabs[slab].at(0, group, 0), a.words[2 * slab],
                              a.words[2 * slab + 1], b.words[group]);
      }
    }
  }
}

// The dtypes tell the two kinds of fp8 apart.
template <Arithmetic kArithmetic, class Tile, class A, class B>
CUTLASS_EXT_DEVICE void mma_step(Tile& sums, const A& a, const B& b, DType a_dtype, DType b_dtype) {
  if constexpr (kArithmetic == Arithmetic::kFloat16) {
    multiply_words<arch::MmaFloat16>(sums, a, b);
  } else if constexpr (kArithmetic == Arithmetic::kBFloat16) {
    multiply_words<arch::MmaBFloat16>(sums, a, b);
  } else if constexpr (kArithmetic == Arithmetic::kTf32) {
    const auto round = [](uint32_t word) { return arch::MmaTf32::rounded(word); };
    multiply_words<arch::MmaTf32>(sums, a.mapped(round), b.mapped(round));
  } else if constexpr (kArithmetic == Arithmetic::kFp8) {
#pragma unroll
    for (int half = 0; half < 2; ++half)
      multiply_words<arch::MmaFloat16>(sums, a.widened(a_dtype, half), b.widened(b_dtype, half));
  } else if constexpr (kArithmetic == Arithmetic::kFloat64) {
    multiply_words<arch::MmaFloat64>(sums, a, b);
  } else if constexpr (kArithmetic == Arithmetic::kBinary) {
    multiply_words<arch::MmaBinary>(sums, a, b);
  } else {
    multiply_words<arch::MmaInt8>(sums, a, b);
  }
}

}  // namespace cutlass_ext
