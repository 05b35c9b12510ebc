// The loop over K for fp8, whose sums the tensor cores cannot keep.
#pragma once

#include "cutlass_ext/gemm/hopper/main_loop.cuh"

namespace cutlass_ext::hopper {

// Each stage starts from zero and is added to the total on the CUDA cores, while the other
// warpgroup multiplies.
template <class Config, class Form>
CUTLASS_EXT_DEVICE void fp8_loop(float (&total)[Config::kTileN / 2], Pipeline& pipeline,
                                 StageOffsets offsets, int k_blocks) {
  constexpr int kParts = Config::kHoldsAllSums ? 1 : 2;
  constexpr int kWidth = Config::kTileN / kParts;
#pragma unroll
  for (float& sum : total) sum = 0;
#pragma unroll 1
  for (int block = 0; block < k_blocks; ++block, pipeline.advance()) {
    pipeline.wait_until_full();
#pragma unroll
    for (int part = 0; part < kParts; ++part) {
      float sums[1][kWidth / 2];
      multiply_stage<Form>(sums, pipeline.stage(),
                           {offsets.first_row, offsets.b + part * kWidth * kLineBytes},
                           kLineSteps - 1);
      arch::wgmma_wait<0>();
      arch::pin(sums);
      if (part == kParts - 1) pipeline.release(pipeline.index());
#pragma unroll
      for (int i = 0; i < kWidth / 2; ++i) total[part * kWidth / 2 + i] += sums[0][i];
    }
  }
}

}  // namespace cutlass_ext::hopper
