// Reads a fragment of a tensor that broadcasts to the result: c, a bias or a scale.
#pragma once

#include "cutlass_ext/arch/copy.cuh"
#include "cutlass_ext/epilogue/fragment.cuh"
#include "cutlass_ext/epilogue/params.h"

namespace cutlass_ext {

// Loads one of this lane's two rows. `columns` counts those that exist, from the fragment's first.
template <class T, class Value, int kColumns>
CUTLASS_EXT_DEVICE void load_row(Fragment<Value, kColumns>& fragment, int half, const T* row,
                                 int64_t stride, int columns, bool in_pairs) {
  constexpr int kGroups = kColumns / 8;
  if (in_pairs) {
    const auto* pairs = reinterpret_cast<const Pair<T>*>(row + lane_column());
#pragma unroll
    for (int group = 0; group < kGroups; ++group) {
      const Pair<T> pair = pairs[4 * group];
      fragment.at(half, group, 0) = static_cast<Value>(pair.first);
      fragment.at(half, group, 1) = static_cast<Value>(pair.second);
    }
    return;
  }
  const T* element = row + lane_column() * stride;
  const int remaining = arch::unhoistable(columns - lane_column());
#pragma unroll
  for (int group = 0; group < kGroups; ++group, element += 8 * stride) {
    fragment.at(half, group, 0) = static_cast<Value>(8 * group < remaining ? element[0] : T{});
    fragment.at(half, group, 1) = static_cast<Value>(8 * group + 1 < remaining ? element[stride] : T{});
  }
}

// Positions outside the m x n result get arbitrary values, and are never read from memory.
template <class T, class Value, int kColumns>
CUTLASS_EXT_DEVICE void load_fragment(Fragment<Value, kColumns>& fragment, const TensorView& view,
                                      Origin origin, int m, int n) {
  const int row = min(origin.row + lane_row(), m - 1);
  const T* upper = view.at<const T>(origin.batch, row, origin.column);
  const T* lower = upper + (row + 8 < m ? 8 * view.row_stride : 0);
  if (view.column_stride == 0) {
    const Value rows[2] = {static_cast<Value>(*upper), static_cast<Value>(*lower)};
#pragma unroll
    for (int i = 0; i < fragment.kSize; ++i) fragment.values[i] = rows[i / 2 % 2];
    return;
  }
  const int columns = n - origin.column;
  const bool in_pairs = view.column_stride == 1 && columns >= kColumns &&
                        __all_sync(~0U, reinterpret_cast<uintptr_t>(upper) % sizeof(Pair<T>) == 0);
  load_row(fragment, 0, upper, view.column_stride, columns, in_pairs);
  if (view.row_stride != 0) return load_row(fragment, 1, lower, view.column_stride, columns, in_pairs);
#pragma unroll
  for (int i = 0; i < fragment.kSize; ++i) fragment.values[i] = fragment.values[i & ~2];
}

// One warp asks for what a tile's epilogue will read, so that it does not wait for memory.
CUTLASS_EXT_DEVICE void prefetch_terms(const EpilogueParams& params, Origin origin, int tile_m,
                                       int tile_n) {
  constexpr int kSegment = 32;  // Columns of the widest type in a cache line.
  constexpr int kLanesPerRow = 8;
  const int column = origin.column + arch::lane_index() % kLanesPerRow * kSegment;
  if (column >= min(origin.column + tile_n, params.n)) return;
#pragma unroll 1
  for (int term = 0; term < params.term_count; ++term) {
    const TensorView& view = params.terms[term].view;
    const int end = min(origin.row + (view.row_stride == 0 ? 1 : tile_m), params.m);
    const int spacing = view.column_stride == 0 ? kSegment : 1;
#pragma unroll 1
    for (int row = origin.row + arch::lane_index() / kLanesPerRow * spacing; row < end;
         row += kWarpSize / kLanesPerRow * spacing) {
      arch::prefetch(view.address(origin.batch, row, column));
    }
  }
}

}  // namespace cutlass_ext
