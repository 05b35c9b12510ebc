// A matrix in memory that it does not own, with its element type and layout in its type.
#pragma once

#include "cutlass_ext/common.h"

namespace cutlass_ext::device {

// A layout stores a matrix as lines that begin `stride` elements apart.
struct RowMajor {
  static constexpr bool kIsInterleaved = false;

  static CUTLASS_EXT_HOST_DEVICE constexpr int64_t lines(int rows, int /*columns*/) { return rows; }
  static CUTLASS_EXT_HOST_DEVICE constexpr int64_t line_length(int /*rows*/, int columns) {
    return columns;
  }
  static CUTLASS_EXT_HOST_DEVICE constexpr int64_t offset(int row, int column, int64_t stride) {
    return row * stride + column;
  }
};

// A line holds `kGroup` neighbouring columns, row by row.
template <int kGroup>
struct ColumnMajorInterleaved {
  static_assert(kGroup > 0, "a group has at least one column");
  static constexpr bool kIsInterleaved = kGroup > 1;

  static CUTLASS_EXT_HOST_DEVICE constexpr int64_t lines(int /*rows*/, int columns) {
    return ceil_div(int64_t{columns}, kGroup);
  }
  static CUTLASS_EXT_HOST_DEVICE constexpr int64_t line_length(int rows, int /*columns*/) {
    return int64_t{rows} * kGroup;
  }
  static CUTLASS_EXT_HOST_DEVICE constexpr int64_t offset(int row, int column, int64_t stride) {
    return column / kGroup * stride + int64_t{row} * kGroup + column % kGroup;
  }
};

using ColumnMajor = ColumnMajorInterleaved<1>;

template <class T, class LayoutType>
struct Matrix {
  using Element = std::remove_const_t<T>;
  using Layout = LayoutType;

  T* data = nullptr;
  int rows = 0;
  int columns = 0;
  int64_t stride = Layout::line_length(rows, columns);

  CUTLASS_EXT_HOST_DEVICE T& operator()(int row, int column) const {
    return data[Layout::offset(row, column, stride)];
  }

  template <class U, class = std::enable_if_t<std::is_same_v<U, const T>>>
  operator Matrix<U, Layout>() const {
    return {data, rows, columns, stride};
  }

  bool empty() const { return rows == 0 || columns == 0; }
};

}  // namespace cutlass_ext::device
