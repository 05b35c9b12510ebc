// The loop over K for float32, as six products of bfloat16 planes.
#pragma once

#include "cutlass_ext/gemm/hopper/main_loop.cuh"
#include "cutlass_ext/gemm/hopper/splitter.cuh"

namespace cutlass_ext::hopper {

// One stage of float32 `a` as bfloat16 planes, in the layout of wgmma's register operand.
struct SplitOperand {
  static constexpr int kSteps = kFloatsPerLine / 16;

  uint32_t planes[kFloat32Planes][kSteps][4];

  template <class Floats>
  CUTLASS_EXT_DEVICE SplitOperand(Floats floats, const char* stage, int first_row) {
    const int row = own_row(first_row);
#pragma unroll
    for (int i = 0; i < 4 * kSteps; ++i) {
      const float2 pair = floats.pair(stage, row, lane_column(), i % 2 * 8, i / 2 * 8);
      uint32_t parts[kFloat32Planes];
      split_float32(pair.x, pair.y, parts);
#pragma unroll
      for (int plane = 0; plane < kFloat32Planes; ++plane)
        planes[plane][i / 4][i % 4] = parts[plane];
    }
    arch::pin(planes);
  }

  // Starts sums = this @ b.
  template <int kCount>
  CUTLASS_EXT_DEVICE void multiply(float (&sums)[kCount], const char* b_planes) const {
    const arch::MatrixDescriptor b(b_planes, kPlaneBoxLines * kLineBytes);
    bool accumulate = false;
    arch::wgmma_fence();
    for_each_plane_product([&](int of_a, int of_b) {
#pragma unroll
      for (int step = 0; step < kSteps; ++step, accumulate = true) {
        arch::wgmma<SplitForm>(sums, planes[of_a][step],
                               b.at((of_b * kSteps + step) * kStepBytes<Major::kRows>), accumulate);
      }
    });
    arch::wgmma_commit();
  }
};

// Splitting turns an infinity into NaN and can overflow early, which leaves a sum that is not
// finite. The warp then redoes the stage with FMA. Returns the factor that the sums still need.
template <class Floats, int kCount>
CUTLASS_EXT_DEVICE float repair_stage(float (&sums)[kCount], Floats floats, const OperandParams& b,
                                      const char* stage, StageOffsets offsets) {
  const int row = own_row(offsets.first_row);
  float zeros[4] = {};
#pragma unroll
  for (int i = 0; i < kCount; ++i) zeros[i % 4] = fmaf(sums[i], 0, zeros[i % 4]);
  const bool is_lost = (row < offsets.rows && zeros[0] + zeros[1] != 0) ||
                       (row + 8 < offsets.rows && zeros[2] + zeros[3] != 0);
  if (!__any_sync(~0U, is_lost)) return kSplitProductScale;

#pragma unroll
  for (float& sum : sums) sum = 0;
  visit_floats<2 * kCount>(b, [&](auto b_floats) {
#pragma unroll 1
    for (int k = 0; k < kFloatsPerLine; ++k) {
      const float a[] = {*floats.at(stage, row, k), *floats.at(stage, row, k, 8)};
      const int column = arch::unhoistable(lane_column());
#pragma unroll
      for (int i = 0; i < kCount; ++i)
        sums[i] = fmaf(a[i / 2 % 2], *b_floats.at(stage + offsets.b, column + i % 2, k, i / 4 * 8),
                       sums[i]);
    }
  });
  __syncwarp();
  return 1;
}

// The tensor cores truncate as they add, so each stage starts from zero and is added to the total
// on the CUDA cores. One warpgroup splits and adds while the other multiplies, and they take turns
// to stay that way.
template <class Config, class Floats>
CUTLASS_EXT_DEVICE void float32_loop(float (&total)[Config::kTileN / 2], Pipeline& pipeline,
                                     Floats floats, const OperandParams& b, StageOffsets offsets,
                                     int k_blocks, Turns turns) {
  constexpr bool kAlternates = Config::kWarpgroupsPerTile > 1;
#pragma unroll
  for (float& sum : total) sum = 0;
  if (kAlternates && turns.warpgroup == 1) turns.pass();
#pragma unroll 1
  for (int left = k_blocks; left > 0; --left, pipeline.advance()) {
    pipeline.wait_until_full();
    const SplitOperand a(floats, pipeline.stage(), offsets.first_row);
    float sums[Config::kTileN / 2];
    if (Config::kIsSplitting) pipeline.wait_for_planes();
    if (kAlternates) turns.wait();
    a.multiply(sums, Config::kIsSplitting ? pipeline.planes(kPlaneSlotBytes<Config>)
                                          : pipeline.stage() + offsets.b);
    if (kAlternates && (turns.warpgroup == 0 || left > 1)) turns.pass();
    arch::wgmma_wait<0>();
    arch::pin(sums);
    float factor = 1;
    if constexpr (Config::kIsSplitting)
      factor = repair_stage(sums, floats, b, pipeline.stage(), offsets);
    pipeline.release(pipeline.index());
#pragma unroll
    for (int i = 0; i < Config::kTileN / 2; ++i) total[i] += factor * sums[i];
  }
  if constexpr (!Config::kIsSplitting) {
#pragma unroll
    for (float& sum : total) sum *= kSplitProductScale;
  }
}

}  // namespace cutlass_ext::hopper
