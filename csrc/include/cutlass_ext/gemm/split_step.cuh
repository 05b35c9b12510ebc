// 16 of K in float32 through mma.sync: six products of bfloat16 planes.
#pragma once

#include "cutlass_ext/gemm/warp_tile.cuh"
#include "cutlass_ext/transform/split_float32.cuh"

namespace cutlass_ext {

inline constexpr int kSplitStepDepth = 16;

// A step of an operand as it was read.
template <int kRows>
struct Floats {
  Words<kRows> halves[2];
};

// Both operands hold K in the same shuffled order, which leaves their product as it is.
template <int kRows>
struct Planes {
  Words<kRows> planes[kFloat32Planes];

  CUTLASS_EXT_DEVICE explicit Planes(const Floats<kRows>& floats) {
#pragma unroll
    for (int i = 0; i < kRows / 4; ++i) {
      const arch::RowWords& pair = floats.halves[i % 2].words[i / 2];
      uint32_t parts[kFloat32Planes];
      split_float32(__uint_as_float(pair[0]), __uint_as_float(pair[1]), parts);
#pragma unroll
      for (int plane = 0; plane < kFloat32Planes; ++plane)
        planes[plane].words[i / 2][i % 2] = parts[plane];
    }
  }
};

// Adds the step's product to `total`, a fragment's values. Where splitting loses a sum within the
// first `rows` x `columns`, the step is redone with FMA on the pairs of Words from `read_again(k)`.
template <int kColumns, class ReadAgain>
CUTLASS_EXT_DEVICE void add_split_product(float* total, const Planes<kFragmentRows>& a,
                                          const Planes<kColumns>& b, int rows, int columns,
                                          ReadAgain read_again) {
  WarpTile<float, kFragmentRows, kColumns> tile;
  const Fragment<float, kColumns>& sums = tile.slabs[0];
  bool is_lost = true;
  if constexpr (arch::kCapability >= arch::MmaBFloat16::kSince) {
    for_each_plane_product([&](int of_a, int of_b) {
      multiply_words<arch::MmaBFloat16>(tile, a.planes[of_a], b.planes[of_b]);
    });
    float zeros[2] = {};
#pragma unroll
    for (int i = 0; i < sums.kSize; ++i) zeros[i % 2] = fmaf(sums.values[i], 0, zeros[i % 2]);
    is_lost = __any_sync(~0U, zeros[0] + zeros[1] != 0) && has_lost_sums(sums, rows, columns);
  }
  if (is_lost) {
    tile = {};
#pragma unroll 1
    for (int k = 0; k < kSplitStepDepth; k += kSplitStepDepth / 2) {
      const auto [a_words, b_words] = read_again(arch::unhoistable(k));
      multiply_by_lanes<arch::MmaTf32>(tile, a_words, b_words);
    }
  }
  const float factor = is_lost ? 1 : kSplitProductScale;
#pragma unroll
  for (int i = 0; i < sums.kSize; ++i) total[i] = fmaf(sums.values[i], factor, total[i]);
}

}  // namespace cutlass_ext
