// One warp's product of a stage: on the tensor cores, or with FMA for float32.
#pragma once

#include "cutlass_ext/gemm/direct/operand.cuh"
#include "cutlass_ext/gemm/warp_tile.cuh"

namespace cutlass_ext::direct {

template <class Bits, int kRows>
CUTLASS_EXT_DEVICE Words<kRows> read_words(const StagedOperand<Bits, kRows>& operand,
                                           const char* stage, int k) {
  constexpr int kPerWord = sizeof(uint32_t) / sizeof(Bits);
  Words<kRows> result;
  operand.visit(stage, k, [&](auto reader) {
    if constexpr (kPerWord == 0) {
      result = Words<kRows>::of_elements([&](int i, int own_k) {
        return reader.template read<Bits>(lane_row(), 8 * i, own_k, 0);
      });
    } else {
#pragma unroll
      for (int i = 0; i < kRows / 4; ++i) {
        result.words[i / 2][i % 2] = reader.template read<uint32_t>(
            lane_row(), i / 2 * 8, arch::lane_index() % 4 * kPerWord, i % 2 * 4 * kPerWord);
      }
    }
  });
  return result;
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
    b_.load(stage + params_.stage.b_offset, k_block * Config::kTileK, depth(k_block));
    a_.load_last_lines(stage, k_block * Config::kTileK, depth(k_block));
    b_.load_last_lines(stage + params_.stage.b_offset, k_block * Config::kTileK, depth(k_block));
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
  static constexpr int kStep = (kUsesFma ? kChunkBytes : kMmaStepBytes) / Config::kElementBytes;

  CUTLASS_EXT_DEVICE int depth(int k_block) const {
    return min(params_.k - k_block * Config::kTileK, Config::kTileK);
  }

  template <class Sums>
  CUTLASS_EXT_DEVICE void accumulate(Sums& sums, const char* stage, int depth) const {
    const char* b_stage = stage + params_.stage.b_offset;
#pragma unroll 1
    for (int k = 0; k < depth; k += kStep) {
      if constexpr (kUsesFma) {
        fma_step(sums, stage, b_stage, k);
      } else {
        mma_step<Config::kArithmetic>(sums, read_words(a_, stage, k), read_words(b_, b_stage, k),
                                      params_.a.lines.dtype, params_.b.lines.dtype);
      }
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
