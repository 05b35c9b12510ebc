// Stores straight from the registers: the quickest way for a narrow fragment.
#pragma once

#include "cutlass_ext/epilogue/convert.cuh"

namespace cutlass_ext {

// Calls `store(address, bits, room)` for each pair that begins in the first `rows` x `columns`.
template <class Result, class Value, int kColumns, class Store>
CUTLASS_EXT_DEVICE void for_each_pair(const Fragment<Value, kColumns>& fragment,
                                      const TensorView& view, Origin origin, int rows, int columns,
                                      int64_t column_stride, Store store) {
  Result* line = view.at<Result>(origin.batch, origin.row + lane_row(), 0) +
                 (origin.column + lane_column()) * column_stride;
#pragma unroll
  for (int half = 0; half < 2; ++half, line += 8 * view.row_stride) {
#pragma unroll
    for (int group = 0; group < fragment.kGroups; ++group) {
      const auto bits =
          round_pair<Result>(fragment.at(half, group, 0), fragment.at(half, group, 1));
      const int room = columns - lane_column() - 8 * group;
      if (8 * half < rows - lane_row() && room > 0)
        store(line + 8 * group * column_stride, bits, room);
    }
  }
}

// For a view that can be written in aligned pairs.
template <class Result, class Values>
CUTLASS_EXT_DEVICE void store_pairs(const Values& fragment, const TensorView& view, Origin origin,
                                    int rows, int columns) {
  for_each_pair<Result>(
      fragment, view, origin, rows, columns, 1,
      [](Result* address, auto bits, int) { *reinterpret_cast<decltype(bits)*>(address) = bits; });
}

template <class Result, class Values>
CUTLASS_EXT_DEVICE void store_elements(const Values& fragment, const TensorView& view,
                                       Origin origin, int rows, int columns) {
  using Bits = UnsignedOfSize<sizeof(Result)>;
  for_each_pair<Result>(fragment, view, origin, rows, columns, view.column_stride,
                        [&](Result* address, auto bits, int room) {
                          Bits* first = reinterpret_cast<Bits*>(address);
                          *first = static_cast<Bits>(bits);
                          if (room > 1)
                            first[view.column_stride] = static_cast<Bits>(bits >> 8 * sizeof(Bits));
                        });
}

}  // namespace cutlass_ext
