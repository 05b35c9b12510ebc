// A consumer warpgroup's loop over K.
#pragma once

#include "cutlass_ext/arch/wgmma.cuh"
#include "cutlass_ext/gemm/hopper/instruction.cuh"
#include "cutlass_ext/gemm/hopper/splitter.cuh"

namespace cutlass_ext::hopper {

// A warpgroup's sums: [slabs of 64 rows][this thread's share of a slab].
template <class Config>
using Sums = typename Config::Sum[Config::kTileM / Config::kWarpgroupsPerTile / kWarpgroupRows]
                                 [Config::kTileN / 2];

// Where a warpgroup's operands lie within a stage.
struct StageOffsets {
  int first_row;  // Of `a`, within the tile.
  int b;
  Major b_major = Major::kDepth;
  int rows = 0;  // That are left of the result at the tile's first row.
};

// The upper of this thread's two rows, in a slab that begins at `first_row`.
CUTLASS_EXT_DEVICE int own_row(int first_row) {
  return first_row + static_cast<int>(threadIdx.x) / kWarpSize % 4 * kFragmentRows + lane_row();
}

// The bytes from one instruction's piece of K to the next: 32 along a line, or 16 whole lines.
template <Major kMajor>
inline constexpr int kStepBytes = kMajor == Major::kDepth ? 32 : 16 * kLineBytes;

// Starts sums (+)= a[slabs x 64, tile_k] @ b[tile_k, tile_n] on one stage.
template <class Form, class Sum, int kSlabs, int kCount>
CUTLASS_EXT_DEVICE void multiply_stage(Sum (&sums)[kSlabs][kCount], const char* stage,
                                       StageOffsets offsets, bool accumulate) {
  constexpr int kSlabBytes = kWarpgroupRows * kLineBytes;
  const arch::MatrixDescriptor a(stage + offsets.first_row * kLineBytes, kSlabBytes);
  const arch::MatrixDescriptor b(stage + offsets.b, kSlabBytes);
  arch::wgmma_fence();
#pragma unroll
  for (int step = 0; step < 4; ++step) {
#pragma unroll
    for (int slab = 0; slab < kSlabs; ++slab) {
      arch::wgmma<Form>(sums[slab], a.at(slab * kSlabBytes + step * kStepBytes<Form::kMajorA>),
                        b.at(step * kStepBytes<Form::kMajorB>), accumulate || step > 0);
    }
  }
  arch::wgmma_commit();
}

// Sums inside the tensor cores, with one stage in flight while the next is awaited.
// `issued` is called as soon as the last instruction is under way.
template <class Config, class Form, class Issued>
CUTLASS_EXT_DEVICE void accumulating_loop(Sums<Config>& sums, Pipeline& pipeline,
                                          StageOffsets offsets, int k_blocks, Issued issued) {
  int previous = 0;
  int block = 0;
#pragma unroll 1
  do {
    pipeline.wait_until_full();
    multiply_stage<Form>(sums, pipeline.stage(), offsets, block > 0);
    arch::wgmma_wait<1>();
    if (block > 0) pipeline.release(previous);
    previous = pipeline.index();
    pipeline.advance();
  } while (++block < k_blocks);
  issued();
  arch::wgmma_wait<0>();
  arch::pin(sums);
  pipeline.release(previous);
}

// wgmma reads TF32 from shared memory only along K, so an `a` that runs along its rows goes through
// registers. One warpgroup fetches while the other multiplies.
template <class Config>
CUTLASS_EXT_DEVICE void transposing_loop(float (&sums)[Config::kTileN / 2], Pipeline& pipeline,
                                         StageOffsets offsets, int k_blocks) {
  const int row = own_row(offsets.first_row);
#pragma unroll 1
  for (int block = 0; block < k_blocks; ++block, pipeline.advance()) {
    pipeline.wait_until_full();
    uint32_t a[4][4];
#pragma unroll
    for (int i = 0; i < 16; ++i) {
      const float* corner = float_at<Major::kRows>(pipeline.stage(), row + i % 2 * 8,
                                                   arch::lane_index() % 4 + i / 2 % 2 * 4);
      a[i / 4][i % 4] = __float_as_uint(corner[i / 4 * 8 * kFloatsPerLine]);
    }
    arch::pin(a);
    const arch::MatrixDescriptor b(pipeline.stage() + offsets.b, kWarpgroupRows * kLineBytes);
    arch::wgmma_fence();
#pragma unroll
    for (int step = 0; step < 4; ++step)
      arch::wgmma<Tf32Form>(sums, a[step], b.at(step * kStepBytes<Major::kDepth>),
                            block > 0 || step > 0);
    arch::wgmma_commit();
    arch::wgmma_wait<0>();
    arch::pin(sums);
    pipeline.release(pipeline.index());
  }
}

// One stage of float32 `a` as bfloat16 planes, in the layout of wgmma's register operand.
template <Major kMajor>
struct SplitOperand {
  static constexpr int kSteps = kFloatsPerLine / 16;

  uint32_t planes[kFloat32Planes][kSteps][4];

  CUTLASS_EXT_DEVICE SplitOperand(const char* stage, int first_row) {
    const int row = own_row(first_row);
#pragma unroll
    for (int i = 0; i < 4 * kSteps; ++i) {
      const float2 pair = load_pair<kMajor>(stage, row + i % 2 * 8, lane_column() + i / 2 * 8);
      uint32_t parts[kFloat32Planes];
      split_float32(pair.x, pair.y, parts);
#pragma unroll
      for (int plane = 0; plane < kFloat32Planes; ++plane)
        planes[plane][i / 4][i % 4] = parts[plane];
    }
    arch::pin(planes);
  }

  // Starts sums = this @ b.
  template <class Form, int kCount>
  CUTLASS_EXT_DEVICE void multiply(float (&sums)[kCount], const char* b_planes) const {
    const arch::MatrixDescriptor b(b_planes, kPlaneBoxLines * kLineBytes);
    bool accumulate = false;
    arch::wgmma_fence();
    for_each_plane_product([&](int of_a, int of_b) {
#pragma unroll
      for (int step = 0; step < kSteps; ++step, accumulate = true) {
        arch::wgmma<Form>(sums, planes[of_a][step],
                          b.at((of_b * kSteps + step) * kStepBytes<Major::kRows>), accumulate);
      }
    });
    arch::wgmma_commit();
  }
};

// Splitting turns an infinity into NaN and can overflow early, which leaves a sum that is not
// finite. The warp then redoes the stage with FMA. Returns the factor that the sums still need.
template <Major kMajorA, int kCount>
CUTLASS_EXT_DEVICE float repair_stage(float (&sums)[kCount], const char* stage,
                                      StageOffsets offsets) {
  const int row = own_row(offsets.first_row);
  float zeros[4] = {};
#pragma unroll
  for (int i = 0; i < kCount; ++i) zeros[i % 4] = fmaf(sums[i], 0, zeros[i % 4]);
  const bool is_lost = (row < offsets.rows && zeros[0] + zeros[1] != 0) ||
                       (row + 8 < offsets.rows && zeros[2] + zeros[3] != 0);
  if (!__any_sync(~0U, is_lost)) return kSplitProductScale;

#pragma unroll
  for (float& sum : sums) sum = 0;
  visit_either<Major::kDepth, Major::kRows>(offsets.b_major == Major::kDepth, [&](auto major) {
#pragma unroll 1
    for (int k = 0; k < kFloatsPerLine; ++k) {
      const float a[] = {*float_at<kMajorA>(stage, row, k), *float_at<kMajorA>(stage, row + 8, k)};
      const int column = arch::unhoistable(lane_column());
#pragma unroll
      for (int i = 0; i < kCount; ++i)
        sums[i] =
            fmaf(a[i / 2 % 2],
                 *float_at<major.value>(stage + offsets.b, column + i / 4 * 8 + i % 2, k), sums[i]);
    }
  });
  __syncwarp();
  return 1;
}

// The tensor cores truncate as they add, so float32 and fp8 start each stage from zero and add it
// to the total on the CUDA cores. One warpgroup adds while the other multiplies; the long
// stages of float32 need turns to stay that way. A wide tile goes in two parts, to save registers.
template <class Config, class Form>
CUTLASS_EXT_DEVICE void promoting_loop(float (&total)[Config::kTileN / 2], Pipeline& pipeline,
                                       StageOffsets offsets, int k_blocks, Turns turns) {
  constexpr bool kSplits = Config::kArithmetic == Arithmetic::kFloat32;
  constexpr bool kAlternates = kSplits && Config::kWarpgroupsPerTile > 1;
  constexpr int kParts = Config::kTileN > 192 ? 2 : 1;
  constexpr int kWidth = Config::kTileN / kParts;
#pragma unroll
  for (float& sum : total) sum = 0;
  if (kAlternates && turns.warpgroup == 1) turns.pass();
#pragma unroll 1
  for (int block = 0; block < k_blocks; ++block, pipeline.advance()) {
    pipeline.wait_until_full();
#pragma unroll
    for (int part = 0; part < kParts; ++part) {
      float sums[1][kWidth / 2];
      if constexpr (kSplits) {
        const SplitOperand<Form::kMajorA> a(pipeline.stage(), offsets.first_row);
        if (Config::kIsSplitting) pipeline.wait_for_planes();
        if (kAlternates) turns.wait();
        a.template multiply<Form>(sums[0], Config::kIsSplitting
                                               ? pipeline.planes(kPlaneSlotBytes<Config>)
                                               : pipeline.stage() + offsets.b);
        if (kAlternates && (turns.warpgroup == 0 || block + 1 < k_blocks)) turns.pass();
      } else {
        multiply_stage<Form>(sums, pipeline.stage(),
                             {offsets.first_row, offsets.b + part * kWidth * kLineBytes}, false);
      }

      arch::wgmma_wait<0>();
      arch::pin(sums);
      float factor = 1;
      if constexpr (Config::kIsSplitting)
        factor = repair_stage<Form::kMajorA>(sums[0], pipeline.stage(), offsets);
      if (part == kParts - 1) pipeline.release(pipeline.index());
#pragma unroll
      for (int i = 0; i < kWidth / 2; ++i) total[part * kWidth / 2 + i] += factor * sums[0][i];
    }
  }
  if constexpr (kSplits && !Config::kIsSplitting) {
#pragma unroll
    for (float& sum : total) sum *= kSplitProductScale;
  }
}

}  // namespace cutlass_ext::hopper
