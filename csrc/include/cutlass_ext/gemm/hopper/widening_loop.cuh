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

// Widens a thread's share of one box of K. The four lanes of a row all read its every chunk
// and pick their pairs out of it, so the weights need no special order.
template <class Config, class Widen>
CUTLASS_EXT_DEVICE void widen_box(RegisterBox& words, const char* stage, int row, int box,
                                  const Widen (&widen)[2]) {
  constexpr int kRowBytes = Config::kTileK / 8 * Widen::kOctetBytes;
  constexpr int kChunks = 2 * kBoxSteps / Widen::kOctets;
  const int own = swizzle<kRowBytes>(row * kRowBytes);
#pragma unroll
  for (int i = 0; i < 2 * kChunks; ++i) {
    const int half = i % 2;
    const auto chunk = *reinterpret_cast<const uint4*>(
        stage + (own ^ (box * kChunks + i / 2) * kChunkBytes) + 8 * half * kRowBytes);
#pragma unroll
    for (int octet = 0; octet < Widen::kOctets; ++octet) {
      const int along = i / 2 * Widen::kOctets + octet;
      words[along / 2][along % 2 * 2 + half] = widen[half](chunk, octet, arch::lane_index() % 4);
    }
  }
}

template <class Config, class Widen>
CUTLASS_EXT_DEVICE void widening_loop(float (&sums)[Config::kTileN / 2], Pipeline& pipeline,
                                      const SideParams& params, int first_row, int k_blocks) {
  const int row = own_row(first_row);
  Widen widen[2];
  const auto prepare = [&](RegisterBox& a, int box) {
    if (Widen::kHasGroups && box == 0) {
      const auto* groups = reinterpret_cast<const uint32_t*>(pipeline.stage() + params.side_offset);
      widen[0] = Widen(groups[row]);
      widen[1] = Widen(groups[row + 8]);
    }
    widen_box<Config>(a, pipeline.stage(), row, box, widen);
  };
  register_loop<Config, WideningForm<Config>>(sums, pipeline, params.operands[1].stage_offset,
                                              k_blocks, prepare, [](int) {});
}

}  // namespace cutlass_ext::hopper
