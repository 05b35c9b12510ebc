// A warp's share of a stage, on the tensor cores.
#pragma once

#include <cuda/std/utility>

#include "cutlass_ext/arch/copy.cuh"
#include "cutlass_ext/gemm/split_step.cuh"
#include "cutlass_ext/gemm/tiled/fma.cuh"

namespace cutlass_ext::tiled {

// The four matrices of a load land in neighbouring registers, in the order that mma wants them.
template <class Stage, int kRows, bool kIsA>
CUTLASS_EXT_DEVICE Words<kRows> read_matrices(const char* stage, int first_row, int k) {
  constexpr bool kAlongDepth = Stage::kMajor == Major::kDepth;
  const int lane = arch::lane_index();
  const int row = first_row + (kIsA ? lane / 8 % 2 : lane / 16) * 8;
  const int depth = (kIsA ? lane / 16 : lane / 8 % 2) * kChunkBytes / Stage::kSize;
  // Moving along a line is an exclusive or, since it stays within the swizzled bits.
  const int own = kAlongDepth
                      ? Stage::offset(row + lane % 8, depth * Stage::kSize) ^ k * Stage::kSize
                      : Stage::offset(depth + lane % 8, row * Stage::kSize);
  const char* lines = stage + (kAlongDepth ? 0 : Stage::line_start(k));
  Words<kRows> result;
#pragma unroll
  for (int i = 0; i < kRows / 8; i += 2) {
    auto& upper = result.words[i];
    auto& lower = result.words[i + 1];
    arch::load_matrices<!kAlongDepth>(
        lines + (kAlongDepth ? own + Stage::line_start(8 * i) : own ^ 8 * i * Stage::kSize),
        upper[0], kIsA ? lower[0] : upper[1], kIsA ? upper[1] : lower[0], lower[1]);
  }
  return result;
}

// 32 bytes of K of `kRows` rows.
template <class Stage, int kRows, bool kIsA>
CUTLASS_EXT_DEVICE Words<kRows> read_words(const char* stage, int first_row, int k) {
  if constexpr (Stage::kUsesLdmatrix) {
    return read_matrices<Stage, kRows, kIsA>(stage, first_row, k);
  } else {
    const int row = first_row + lane_row();
    return Words<kRows>::of_elements([&](int i, int own_k) {
      constexpr int kSwizzled = kLineBytes - 1;
      const int along = 8 * i * Stage::kSize;
      const int offset = Stage::kMajor == Major::kDepth
                             ? (Stage::offset(row, own_k * Stage::kSize) ^ k * Stage::kSize) +
                                   Stage::line_start(8 * i)
                             : (Stage::offset(own_k, row * Stage::kSize) ^ (along & kSwizzled)) +
                                   (along & ~kSwizzled) + Stage::line_start(k);
      return *reinterpret_cast<const UnsignedOfSize<Stage::kSize>*>(stage + offset);
    });
  }
}

template <class Config>
class TensorCoreMultiplier {
 public:
  using Place = WarpPlace<Config>;
  using Sum = typename Config::Sum;
  using Step = cuda::std::pair<Words<Place::kRows>, Words<Place::kColumns>>;

  static constexpr int kStepDepth =
      Config::kIsSplitting ? kSplitStepDepth : kMmaStepBytes / Config::kElementBytes;
  static constexpr int kSteps = Config::kTileK / kStepDepth / Place::kAlongK;
  static_assert(kSteps > 0, "the tile is too small to give each warp a step of K");

  template <class A, class B>
  CUTLASS_EXT_DEVICE void multiply(const Params& params, const char* stage, int /*remaining*/,
                                   Origin tile) {
#pragma unroll(Config::kIsSplitting ? 1 : kSteps)
    for (int step = 0; step < kSteps; ++step) {
      if constexpr (Config::kIsSplitting) {
        split_step<A, B>(params, stage, step, tile);
      } else {
        add(params, read<A, B>(stage, step));
      }
    }
  }

  template <class A, class B>
  CUTLASS_EXT_DEVICE Step read(const char* stage, int step) const {
    return {read_words<A, Place::kRows, true>(stage, place_.row, k_of(step)),
            read_words<B, Place::kColumns, false>(stage + A::kBytes, place_.column, k_of(step))};
  }

  CUTLASS_EXT_DEVICE void add(const Params& params, const Step& step) {
    mma_step<Config::kArithmetic>(tile_, step.first, step.second, params.a.lines.dtype,
                                  params.b.lines.dtype);
  }

  CUTLASS_EXT_DEVICE void store(Sum* sums) const {
    Sum* own = Place{}.corner_in(sums) + lane_row() * Place::kSumPitch + lane_column();
#pragma unroll
    for (int row = 0; row < Place::kRows; row += 8) {
#pragma unroll
      for (int column = 0; column < Place::kColumns; column += 8) {
        const Sum* pair = &tile_.slabs[row / kFragmentRows].at(row / 8 % 2, column / 8, 0);
        *reinterpret_cast<Pair<Sum>*>(own + row * Place::kSumPitch + column) = {pair[0], pair[1]};
      }
    }
  }

 private:
  CUTLASS_EXT_DEVICE int k_of(int step) const {
    return (place_.k + step * Place::kAlongK) * kStepDepth;
  }

  template <class Stage, int kRows>
  static CUTLASS_EXT_DEVICE Floats<kRows> read_floats(const char* stage, int row, int k) {
    return {read_words<Stage, kRows, false>(stage, row, k),
            read_words<Stage, kRows, false>(stage, row, k + kStepDepth / 2)};
  }

  template <class A, class B>
  CUTLASS_EXT_DEVICE void split_step(const Params& params, const char* stage, int step,
                                     Origin tile) {
    const int k = arch::unhoistable(k_of(step));
    // Keeping every address would take more registers than there are.
    const int first_row = arch::unhoistable(place_.row);
    const int column = arch::unhoistable(place_.column);
    const Planes<Place::kColumns> b(read_floats<B, Place::kColumns>(stage + A::kBytes, column, k));
#pragma unroll
    for (int slab = 0; slab < tile_.kSlabs; ++slab) {
      const int row = first_row + slab * kFragmentRows;
      add_split_product(
          tile_.slabs[slab].values,
          Planes<kFragmentRows>(read_floats<A, kFragmentRows>(stage, row, k)), b,
          params.epilogue.m - tile.row - row, params.epilogue.n - tile.column - column,
          [&](int on) {
            return cuda::std::pair{
                read_words<A, kFragmentRows, false>(stage, arch::unhoistable(row), k + on),
                read_words<B, Place::kColumns, false>(stage + A::kBytes, arch::unhoistable(column),
                                                      k + on)};
          });
    }
  }

  Place place_;
  WarpTile<Sum, Place::kRows, Place::kColumns> tile_;
};

template <class Config>
using Multiplier = cuda::std::conditional_t<Geometry{Config::kShape}.uses_fma(),
                                            FmaMultiplier<Config>, TensorCoreMultiplier<Config>>;

}  // namespace cutlass_ext::tiled
