// The loop over K for quantised weights. They are `a`, so that they can pass through registers and
// be widened there, and so that a few rows of activations make a narrow instruction.
#pragma once

#include "cutlass_ext/gemm/hopper/register_loop.cuh"
#include "cutlass_ext/transform/widen.cuh"

namespace cutlass_ext::hopper {

template <class Config>
struct WideningForm : HalfFormOf<Config::kArithmetic, Major::kDepth, Major::kDepth> {
  static constexpr char kModifiers[] = ",1,1,0";
};

// The words of a stage that hold a thread's share of one box of K. Each lane picks its pair out of
// words that its neighbours read too, so the weights need no special order.
template <class Config, class Widen>
class NarrowBox {
 public:
  CUTLASS_EXT_DEVICE void read(const char* stage, int groups_offset, int row, int box) {
    constexpr int kRowBytes = 4 * Config::kTileK / Widen::kPerWord;
    constexpr int kChunks = 4 * kLineSteps / Widen::kPerWord;
    const int own = swizzle<kRowBytes>(row * kRowBytes) +
                    (Widen::kHasGroups ? 0 : arch::lane_index() / 2 % 2 * 4);
#pragma unroll
    for (int i = 0; i < 2 * kChunks; ++i) {
      const int half = i % 2;
      const int chunk = i / 2;
      const char* source =
          stage + (own ^ (box * kChunks + chunk) * kChunkBytes) + 8 * half * kRowBytes;
      if constexpr (Widen::kHasGroups) {
        const auto words = *reinterpret_cast<const uint4*>(source);
        words_[2 * chunk][half] = words.x, words_[2 * chunk][2 + half] = words.y;
        words_[2 * chunk + 1][half] = words.z, words_[2 * chunk + 1][2 + half] = words.w;
        if (box == 0 && chunk == 0)
          groups_[half] = reinterpret_cast<const uint32_t*>(stage + groups_offset)[row + 8 * half];
      } else {
        words_[chunk][half] = *reinterpret_cast<const uint32_t*>(source);
        words_[chunk][2 + half] = *reinterpret_cast<const uint32_t*>(source + kChunkBytes / 2);
      }
    }
  }

  CUTLASS_EXT_DEVICE void widen(RegisterBox& a) const {
    const int pair = arch::lane_index() % (Widen::kPerWord / 2);
#pragma unroll
    for (int i = 0; i < 4 * kLineSteps; ++i)
      a[i / 4][i % 4] = Widen(groups_[i % 2])(words_[i / 4][i % 4], pair);
  }

 private:
  RegisterBox words_;
  uint32_t groups_[2] = {};
};

// Narrow tiles are bound by the latency of their own instructions, so they read a box ahead.
template <class Config, class Widen>
CUTLASS_EXT_DEVICE void widening_loop(float (&sums)[Config::kTileN / 2], Pipeline& pipeline,
                                      const SideParams& params, int first_row, int k_blocks,
                                      Handover handover) {
  constexpr bool kReadsAhead = Config::kTileK > 16 * kLineSteps;
  const int row = own_row(first_row);
  NarrowBox<Config, Widen> weights;
  const auto read = [&](const Pipeline& from, int box) {
    if (box == 0) from.wait_until_full();
    weights.read(from.stage(), params.side_offset, row, box);
  };
  const auto prepare = [&](RegisterBox& a, int block, int box) {
    if constexpr (!kReadsAhead) read(pipeline, 0);
    weights.widen(a);
    if constexpr (kReadsAhead) {
      if (box == 0) return read(pipeline, 1);
      Pipeline next = pipeline;
      next.advance();
      if (block + 1 < k_blocks) read(next, 0);
    }
  };
  if constexpr (kReadsAhead) read(pipeline, 0);
  register_loop<Config, WideningForm<Config>>(sums, pipeline, params.operands[1].stage_offset,
                                              k_blocks, handover, prepare, [](int) {});
}

}  // namespace cutlass_ext::hopper
