// Applies the tensors that broadcast to the result (scales, c and bias) to a fragment.
#pragma once

#include "cutlass_ext/arch/copy.cuh"
#include "cutlass_ext/epilogue/fragment.cuh"
#include "cutlass_ext/epilogue/params.h"

namespace cutlass_ext {

// Calls `combine(value, element)` for each value of the fragment, with the view's element at its
// position. Nothing outside the m x n result is read.
template <class T, class Value, int kColumns, class Combine>
CUTLASS_EXT_DEVICE void apply_term(Fragment<Value, kColumns>& fragment, const EpilogueTerm& term,
                                   Origin origin, int m, int n, Combine combine) {
  const TensorView& view = term.view;
  const int row = min(origin.row + lane_row(), m - 1);
  const T* upper = view.at<const T>(origin.batch, row, origin.column + lane_column());
  const T* lower = upper + (row + 8 < m ? 8 * view.row_stride : 0);
  const int remaining = arch::unhoistable(n - origin.column - lane_column());

  const auto apply = [&](auto upper_and_lower) {
#pragma unroll
    for (int group = 0; group < fragment.kGroups; ++group) {
      const Pair<Pair<T>> elements = upper_and_lower(8 * group);
      combine(fragment.at(0, group, 0), elements.first.first);
      combine(fragment.at(0, group, 1), elements.first.second);
      combine(fragment.at(1, group, 0), elements.second.first);
      combine(fragment.at(1, group, 1), elements.second.second);
    }
  };
  const auto pair = [&](const T* line, int column) {
    using Bits = UnsignedOfSize<sizeof(Pair<T>)>;
    const Bits bits = column < remaining ? *reinterpret_cast<const Bits*>(line + column) : Bits{};
    return reinterpret_cast<const Pair<T>&>(bits);
  };
  const auto strided_pair = [&](const T*& element, int column) {
    const Pair<T> both{column < remaining ? element[0] : T{},
                       column + 1 < remaining ? element[view.column_stride] : T{}};
    element += 8 * view.column_stride;
    return both;
  };

  if (view.column_stride == 0) {
    apply([first = *upper, second = *lower](int) {
      return Pair<Pair<T>>{{first, first}, {second, second}};
    });
  } else if (!term.is_regular) {
    apply([&](int column) {
      return Pair<Pair<T>>{strided_pair(upper, column), strided_pair(lower, column)};
    });
  } else if (view.row_stride == 0) {
    apply([&](int column) {
      const Pair<T> both = pair(upper, column);
      return Pair<Pair<T>>{both, both};
    });
  } else {
    apply([&](int column) { return Pair<Pair<T>>{pair(upper, column), pair(lower, column)}; });
  }
}

// One warp asks for what a tile's epilogue will read, so that it does not wait for memory.
CUTLASS_EXT_DEVICE void prefetch_terms(const EpilogueParams& params, Origin origin, int tile_m,
                                       int tile_n) {
  constexpr int kSegment = 32;  // Columns of the widest type in a cache line.
  constexpr int kLanesPerRow = 8;
  if (params.term_count == 0) return;
  const int lane = arch::unhoistable(arch::lane_index());
  const int column = origin.column + lane % kLanesPerRow * kSegment;
  if (column >= min(origin.column + tile_n, params.n)) return;
#pragma unroll 1
  for (int term = 0; term < params.term_count; ++term) {
    const TensorView& view = params.terms[term].view;
    const int end = min(origin.row + (view.row_stride == 0 ? 1 : tile_m), params.m);
    const int spacing = view.column_stride == 0 ? kSegment : 1;
#pragma unroll 1
    for (int row = origin.row + lane / kLanesPerRow * spacing; row < end;
         row += kWarpSize / kLanesPerRow * spacing) {
      arch::prefetch(view.address(origin.batch, row, column));
    }
  }
}

}  // namespace cutlass_ext
