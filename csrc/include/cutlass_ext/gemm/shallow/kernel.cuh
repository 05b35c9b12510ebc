// The kernel for a short K, where writing the result is most of the work. Each warp reads its
// operands' elements straight into registers, at any strides, and meets no other warp.
#pragma once

#include <cuda/std/utility>

#include "cutlass_ext/epilogue/light.cuh"
#include "cutlass_ext/gemm/shallow/params.h"
#include "cutlass_ext/gemm/split_step.cuh"

namespace cutlass_ext::shallow {

// Rows past the operand's edge repeat its last one, and K past its end is zero.
template <class Bits>
class Reader {
 public:
  CUTLASS_EXT_DEVICE Reader(const TensorView& view, BatchCoord batch, int row, int extent)
      : view_(view), corner_(view.at<const Bits>(batch, row, 0)), last_row_(extent - row - 1) {}

  CUTLASS_EXT_DEVICE Bits element(int row, int k, int depth) const {
    const int offset = min(row + lane_row(), last_row_) * static_cast<int>(view_.row_stride) +
                       k * static_cast<int>(view_.column_stride);
    return k < depth ? corner_[offset] : Bits{0};
  }

  // 32 bytes of K. A word of 16-bit elements pairs two that are eight apart, in both operands.
  template <int kRows>
  CUTLASS_EXT_DEVICE Words<kRows> words(int first_row, int first_k, int depth) const {
    return Words<kRows>::of_elements([&](int i, int k) {
      uint32_t word = element(first_row + 8 * i, first_k + k, depth);
      if constexpr (sizeof(Bits) == 2)
        word = __byte_perm(word, element(first_row + 8 * i, first_k + k + 8, depth), 0x5410);
      return word;
    });
  }

  template <int kRows>
  CUTLASS_EXT_DEVICE Floats<kRows> floats(int first_row, int first_k, int depth) const {
    return {words<kRows>(first_row, first_k, depth),
            words<kRows>(first_row, first_k + kStepDepth / 2, depth)};
  }

 private:
  const TensorView& view_;
  const Bits* corner_;
  int last_row_;
};

template <int kColumns>
CUTLASS_EXT_DEVICE void float32_step(Fragment<float, kColumns>& total, const Reader<uint32_t>& a,
                                     const Reader<uint32_t>& b, int k, int depth) {
  constexpr int kWidth = kColumns < kNarrowFragment ? kColumns : kNarrowFragment;
  const Floats<kFragmentRows> a_floats = a.floats<kFragmentRows>(0, k, depth);
  Floats<kWidth> b_floats[kColumns / kWidth];
#pragma unroll
  for (int i = 0; i < kColumns / kWidth; ++i) b_floats[i] = b.floats<kWidth>(i * kWidth, k, depth);
  const Planes<kFragmentRows> a_planes(a_floats);
#pragma unroll
  for (int i = 0; i < kColumns / kWidth; ++i) {
    add_split_product(&total.at(0, i * kWidth / 8, 0), a_planes, Planes<kWidth>(b_floats[i]),
                      kFragmentRows, kWidth, [&](int on) {
                        return cuda::std::pair{a.words<kFragmentRows>(0, k + on, depth),
                                               b.words<kWidth>(i * kWidth, k + on, depth)};
                      });
  }
}

template <int kColumns>
CUTLASS_EXT_DEVICE void float32_loop(WarpTile<float, kFragmentRows, kColumns>& tile,
                                     const Reader<uint32_t>& a, const Reader<uint32_t>& b,
                                     int depth) {
  int k = 0;
#pragma unroll 1
  for (; depth - k > kFmaDepth; k += kStepDepth) float32_step(tile.slabs[0], a, b, k, depth);
  if (k >= depth) return;
  multiply_by_lanes<arch::MmaTf32>(tile, a.words<kFragmentRows>(0, k, depth),
                                   b.words<kColumns>(0, k, depth), min(depth - k, kLanesPerRow));
}

template <class Config>
__global__ void __launch_bounds__(kThreads, kBlocksPerSm)
    gemm_kernel(const __grid_constant__ Params params) {
  using Bits = UnsignedOfSize<Config::kElementBytes>;
  constexpr int kColumns = Config::kTileN;
  static_assert(Config::kTileM == kFragmentRows && kStepDepth == kSplitStepDepth);
  __shared__ __align__(kLineBytes) char buffers[kWarps][kRowStreamBytes<kColumns, sizeof(float)>];

  const int warp = arch::warp_index();
  const int item = static_cast<int>(blockIdx.x) * kWarps + warp;
  const EpilogueParams& terms = params.epilogue;
  if (item >= params.scheduler.items()) return;
  const Origin origin = Origin::of(params.scheduler.coord(item), kFragmentRows, params.column_step);
  const Reader<Bits> a(params.a, origin.batch, origin.row, terms.m);
  const Reader<Bits> b(params.b, origin.batch, origin.column, terms.n);
  WarpTile<float, kFragmentRows, kColumns> tile;
  prefetch_terms(terms, origin, kFragmentRows, kColumns);
  arch::await_previous_kernel();
  if constexpr (Config::kArithmetic == Arithmetic::kFloat32) {
    float32_loop(tile, a, b, params.k);
  } else {
#pragma unroll 1
    for (int k = 0; k < params.k; k += kStepDepth) {
      mma_step<Config::kArithmetic>(tile, a.template words<kFragmentRows>(0, k, params.k),
                                    b.template words<kColumns>(0, k, params.k), params.a.dtype,
                                    params.b.dtype);
    }
  }
  if (terms.is_light)
    return streamed_light_epilogue<Config>(tile.slabs[0], terms, origin, {terms, origin},
                                           buffers[warp]);
  ResultWriter<kColumns, false> writer(buffers[warp]);
  epilogue<Config>(tile.slabs[0], terms, origin, writer);
}

}  // namespace cutlass_ext::shallow
