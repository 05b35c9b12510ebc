// A loop over K for a 16-bit `a` that is made in registers.
#pragma once

#include "cutlass_ext/gemm/hopper/main_loop.cuh"

namespace cutlass_ext::hopper {

// A thread's share of 64 rows of `a` by 64 of K, the depth of one box of `b`.
using RegisterBox = uint32_t[kLineSteps][4];

// `prepare(a, block, box)` waits for its stage, and fills one set of registers while the tensor
// cores read the other. `issued(block)` follows the start of each box's instructions.
template <class Config, class Form, class Prepare, class Issued>
CUTLASS_EXT_DEVICE void register_loop(float (&sums)[Config::kTileN / 2], Pipeline& pipeline,
                                      int b_offset, int k_blocks, Handover handover,
                                      Prepare prepare, Issued issued) {
  constexpr int kBoxes = Config::kTileK / (16 * kLineSteps);
  static_assert(kBoxes <= 2);
  int previous = 0;
  int block = 0;
  const auto release_previous = [&] {
    __syncwarp();
    Config::kIsWidening ? pipeline.release_unshared(previous) : pipeline.release(previous);
  };
  const auto multiply = [&](RegisterBox& a, int box) {
    prepare(a, block, box);
    arch::pin(a);
    if (box == 0) handover.before(block);
    const arch::MatrixDescriptor b(pipeline.stage() + b_offset, kWarpgroupRows * kLineBytes);
    arch::wgmma_fence();
#pragma unroll
    for (int step = 0; step < kLineSteps; ++step)
      arch::wgmma<Form>(sums, a[step],
                        b.at(box * Config::kTileN * kLineBytes + step * kStepBytes<Form::kMajorB>),
                        block > 0 || box > 0 || step > 0);
    arch::wgmma_commit();
    issued(block);
    arch::wgmma_wait<1>();
    if (box == 0 && block > 0) release_previous();
    if (box + 1 < kBoxes) return;
    previous = pipeline.index();
    pipeline.advance();
    ++block;
  };
  RegisterBox even;
  RegisterBox odd;
#pragma unroll 1
  do {
    multiply(even, 0);
    if (kBoxes == 1 && block == k_blocks) break;
    multiply(odd, kBoxes - 1);
  } while (block < k_blocks);
  handover.after_last();
  arch::wgmma_wait<0>();
  arch::pin(sums);
  release_previous();
}

}  // namespace cutlass_ext::hopper
