// One warp's product of a stage: on the tensor cores, or with FMA for float32.
#pragma once

#include <cuda_fp8.h>

#include "cutlass_ext/arch/mma.cuh"
#include "cutlass_ext/epilogue/fragment.cuh"
#include "cutlass_ext/gemm/config.cuh"
#include "cutlass_ext/gemm/direct/operand.cuh"

namespace cutlass_ext::direct {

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

  template <class Bits>
  CUTLASS_EXT_DEVICE Words(const StagedOperand<Bits, kRows>& operand, const char* stage, int k) {
    constexpr int kPerWord = sizeof(uint32_t) / sizeof(Bits);
    operand.visit(stage, k, [&](auto reader) {
#pragma unroll
      for (int i = 0; i < kRows / 4; ++i) {
        words[i / 2][i % 2] = reader.template read<uint32_t>(
            lane_row(), i / 2 * 8, arch::lane_index() % 4 * kPerWord, i % 2 * 4 * kPerWord);
      }
    });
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

template <class Config>
class Multiplier {
 public:
  using Bits = UnsignedOfSize<Config::kElementBytes>;
  using Tile = WarpTile<typename Config::Sum, Config::kTileM, Config::kTileN>;

  CUTLASS_EXT_DEVICE Multiplier(const Params& params, Origin origin)
      : params_(params),
        a_(params.a, origin.batch, origin.row, params.epilogue.m, params.k),
        b_(params.b, origin.batch, origin.column, params.epilogue.n, params.k) {}

  CUTLASS_EXT_DEVICE void load(char* stage, int k_block) const {
    a_.load(stage, k_block * Config::kTileK, depth(k_block));
    b_.load(stage + params_.a.stage_bytes, k_block * Config::kTileK, depth(k_block));
    a_.load_last_lines(stage, k_block * Config::kTileK, depth(k_block));
    b_.load_last_lines(stage + params_.a.stage_bytes, k_block * Config::kTileK, depth(k_block));
  }

  CUTLASS_EXT_DEVICE void multiply(Tile& tile, const char* stage, int k_block) const {
    // Summing each stage apart keeps float32 accurate, and wide integers from overflowing.
    if constexpr (kUsesFma || Config::kArithmetic == Arithmetic::kInt8Wide) {
      WarpTile<cuda::std::conditional_t<kUsesFma, float, int32_t>, Config::kTileM, Config::kTileN>
          sums;
      accumulate(sums, stage, depth(k_block));
      tile.add(sums);
    } else {
      accumulate(tile, stage, depth(k_block));
    }
  }

 private:
  static constexpr bool kUsesFma = Config::kArithmetic == Arithmetic::kFloat32;
  static constexpr int kStep = (kUsesFma ? 16 : 32) / Config::kElementBytes;

  CUTLASS_EXT_DEVICE int depth(int k_block) const {
    return min(params_.k - k_block * Config::kTileK, Config::kTileK);
  }

  template <class Sums>
  CUTLASS_EXT_DEVICE void accumulate(Sums& sums, const char* stage, int depth) const {
    const char* b_stage = stage + params_.a.stage_bytes;
#pragma unroll 1
    for (int k = 0; k < depth; k += kStep) {
      if constexpr (kUsesFma) {
        fma_step(sums, stage, b_stage, k);
      } else {
        mma_step(sums, Words<Config::kTileM>(a_, stage, k), Words<Config::kTileN>(b_, b_stage, k));
      }
    }
  }

  template <class Sums, class A, class B>
  CUTLASS_EXT_DEVICE void mma_step(Sums& sums, const A& a, const B& b) const {
    if constexpr (Config::kArithmetic == Arithmetic::kFloat16) {
      multiply_words(sums, a, b, arch::MmaFloat16{});
    } else if constexpr (Config::kArithmetic == Arithmetic::kBFloat16) {
      multiply_words(sums, a, b, arch::MmaBFloat16{});
    } else if constexpr (Config::kArithmetic == Arithmetic::kTf32) {
      const auto round = [](uint32_t word) { return arch::round_to_tf32(word); };
      multiply_words(sums, a.mapped(round), b.mapped(round), arch::MmaTf32{});
    } else if constexpr (Config::kArithmetic == Arithmetic::kFp8) {
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        multiply_words(sums, a.widened(params_.a.lines.dtype, half),
                       b.widened(params_.b.lines.dtype, half), arch::MmaFloat16{});
      }
    } else {
      multiply_words(sums, a, b, arch::MmaInt8{});
    }
  }

  CUTLASS_EXT_DEVICE void fma_step(Tile& sums, const char* a_stage, const char* b_stage,
                                   int k) const {
    Quad<float> a[Config::kTileM / 8];
    Quad<float> b[Config::kTileN / 4];
    a_.visit(a_stage, k, [&](auto reader) {
#pragma unroll
      for (int i = 0; i < Config::kTileM / 8; ++i) {
        a[i] = reader.template read<Quad<float>>(lane_row(), 8 * i, 0, 0);
      }
    });
    b_.visit(b_stage, k, [&](auto reader) {
#pragma unroll
      for (int j = 0; j < Config::kTileN / 4; ++j) {
        b[j] = reader.template read<Quad<float>>(lane_column(), j / 2 * 8 + j % 2, 0, 0);
      }
    });
#pragma unroll
    for (int step = 0; step < kStep; ++step) {
#pragma unroll
      for (int i = 0; i < Config::kTileM / 8; ++i) {
#pragma unroll
        for (int j = 0; j < Config::kTileN / 4; ++j) {
          float& sum = sums.slabs[i / 2].at(i % 2, j / 2, j % 2);
          sum = fmaf(a[i].values[step], b[j].values[step], sum);
        }
      }
    }
  }

  const Params& params_;
  StagedOperand<Bits, Config::kTileM> a_;
  StagedOperand<Bits, Config::kTileN> b_;
};

}  // namespace cutlass_ext::direct
