// The loop over K for a TF32 `a` that is not contiguous along K.
#pragma once

#include "cutlass_ext/gemm/hopper/float_stage.cuh"
#include "cutlass_ext/gemm/hopper/main_loop.cuh"

namespace cutlass_ext::hopper {

// wgmma reads TF32 from shared memory only along K, so an `a` that runs along its rows goes through
// registers. One warpgroup fetches while the other multiplies.
template <class Config>
CUTLASS_EXT_DEVICE void transposing_loop(float (&sums)[Config::kTileN / 2], Pipeline& pipeline,
                                         StageOffsets offsets, int k_blocks) {
  const int row = own_row(offsets.first_row);
#pragma unroll 1
  for (int block = 0; block < k_blocks; ++block, pipeline.advance()) {
    pipeline.wait_until_full();
    uint32_t a[kLineSteps][4];
#pragma unroll
    for (int i = 0; i < 4 * kLineSteps; ++i) {
      const float* corner = SwizzledFloats<Major::kRows>::at(
          pipeline.stage(), row + i % 2 * 8, arch::lane_index() % 4 + i / 2 % 2 * 4);
      a[i / 4][i % 4] = __float_as_uint(corner[i / 4 * 8 * kFloatsPerLine]);
    }
    arch::pin(a);
    const arch::MatrixDescriptor b(pipeline.stage() + offsets.b, kWarpgroupRows * kLineBytes);
    arch::wgmma_fence();
#pragma unroll
    for (int step = 0; step < kLineSteps; ++step)
      arch::wgmma<Tf32Form>(sums, a[step], b.at(step * kStepBytes<Major::kDepth>),
                            block > 0 || step > 0);
    arch::wgmma_commit();
    arch::wgmma_wait<0>();
    arch::pin(sums);
    pipeline.release(pipeline.index());
  }
}

}  // namespace cutlass_ext::hopper
