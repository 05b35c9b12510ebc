// A consumer warpgroup's usual loop over K, and what the other loops share with it.
#pragma once

#include "cutlass_ext/arch/wgmma.cuh"
#include "cutlass_ext/gemm/hopper/instruction.cuh"
#include "cutlass_ext/gemm/hopper/pipeline.cuh"

namespace cutlass_ext::hopper {

// A warpgroup's sums: [slabs of 64 rows][this thread's share of a slab].
template <class Config>
using Sums = typename Config::Sum[Config::kTileM / Config::kWarpgroupsPerTile / kWarpgroupRows]
                                 [Config::kTileN / 2];

// Where a warpgroup's operands lie within a stage.
struct StageOffsets {
  int first_row;  // Of `a`, within the tile.
  int b;
  int rows = 0;  // That are left of the result at the tile's first row.
};

// The upper of this thread's two rows, in a slab that begins at `first_row`.
CUTLASS_EXT_DEVICE int own_row(int first_row) {
  return first_row + static_cast<int>(threadIdx.x) / kWarpSize % 4 * kFragmentRows + lane_row();
}

// The bytes from one instruction's piece of K to the next: 32 along a line, or 16 whole lines.
template <Major kMajor>
inline constexpr int kStepBytes = kMajor == Major::kDepth ? 32 : 16 * kLineBytes;

// Starts sums += a[slabs x 64, tile_k] @ b[tile_k, tile_n] on one stage. The steps run backwards,
// and those from `fresh_step` on replace the sums, so the steps past a short K may hold anything.
template <class Form, class Sum, int kSlabs, int kCount>
CUTLASS_EXT_DEVICE void multiply_stage(Sum (&sums)[kSlabs][kCount], const char* stage,
                                       StageOffsets offsets, int fresh_step) {
  constexpr int kSlabBytes = kWarpgroupRows * kLineBytes;
  const arch::MatrixDescriptor a(stage + offsets.first_row * kLineBytes, kSlabBytes);
  const arch::MatrixDescriptor b(stage + offsets.b, kSlabBytes);
  arch::wgmma_fence();
#pragma unroll
  for (int step = kLineSteps - 1; step >= 0; --step) {
#pragma unroll
    for (int slab = 0; slab < kSlabs; ++slab) {
      arch::wgmma<Form>(sums[slab], a.at(slab * kSlabBytes + step * kStepBytes<Form::kMajorA>),
                        b.at(step * kStepBytes<Form::kMajorB>), step < fresh_step);
    }
  }
  arch::wgmma_commit();
}

// Sums inside the tensor cores, with one stage in flight while the next is awaited.
template <class Config, class Form>
CUTLASS_EXT_DEVICE void accumulating_loop(Sums<Config>& sums, Pipeline& pipeline,
                                          StageOffsets offsets, int k_blocks, int fresh_step,
                                          Handover handover) {
  int previous = 0;
  int block = 0;
#pragma unroll 1
  do {
    handover.before(block);
    pipeline.wait_until_full();
    multiply_stage<Form>(sums, pipeline.stage(), offsets, fresh_step);
    fresh_step = kLineSteps;
    arch::wgmma_wait<1>();
    if (block > 0) pipeline.release(previous);
    previous = pipeline.index();
    pipeline.advance();
  } while (++block < k_blocks);
  handover.after_last();
  arch::wgmma_wait<0>();
  arch::pin(sums);
  pipeline.release(previous);
}

}  // namespace cutlass_ext::hopper
