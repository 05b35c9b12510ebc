// 16 rows of results, at most one line wide, swizzled in shared memory on their way out.
#pragma once

#include "cutlass_ext/arch/copy.cuh"
#include "cutlass_ext/epilogue/convert.cuh"
#include "cutlass_ext/layout/swizzle.h"

namespace cutlass_ext {

// The swizzle is linear over exclusive or. So an offset splits into a part that depends on the
// lane and a constant, which costs one instruction an access.
template <class Result, int kMaxWidth>
struct Panel {
  using Bits = UnsignedOfSize<sizeof(Result)>;

  static constexpr int kSize = sizeof(Result);
  static constexpr int kWidth = kMaxWidth * kSize < kLineBytes ? kMaxWidth : kLineBytes / kSize;
  static constexpr int kRowBytes = kWidth * kSize;
  static constexpr int kBytes = kFragmentRows * kRowBytes;

  char* data;

  static CUTLASS_EXT_DEVICE int offset(int row, int column) {
    return swizzle<kRowBytes>(row * kRowBytes + column * kSize);
  }

  // The lane's position and the constant one must have no bit in common.
  template <class T>
  CUTLASS_EXT_DEVICE T* at(int lane_offset, int row, int column) const {
    constexpr int kSwizzled = kLineBytes - 1;
    const int constant = offset(row, column);
    return reinterpret_cast<T*>(data + (lane_offset ^ (constant & kSwizzled)) +
                                (constant & ~kSwizzled));
  }

  template <class Value>
  CUTLASS_EXT_DEVICE void fill(const Fragment<Value, kWidth>& fragment) const {
    const auto rounded = [&](int half, int column) {
      const int group = column / 8;
      return round_pair<Result>(fragment.at(half, group, 0), fragment.at(half, group, 1));
    };
    const int lane = arch::unhoistable(arch::lane_index());
    if constexpr (arch::kHasStoreMatrices && kSize == 2 && kWidth >= 16) {
      const int own = offset(lane % kFragmentRows, lane / kFragmentRows * 8);
#pragma unroll
      for (int column = 0; column < kWidth; column += 16) {
        arch::store_matrices(at<void>(own, 0, column), rounded(0, column), rounded(1, column),
                             rounded(0, column + 8), rounded(1, column + 8));
      }
    } else {
      const int own = offset(lane / 4, lane % 4 * 2);
#pragma unroll
      for (int i = 0; i < kWidth / 4; ++i) {
        *at<UnsignedOfSize<2 * kSize>>(own, i % 2 * 8, i / 2 * 8) = rounded(i % 2, i / 2 * 8);
      }
    }
  }

  // Gives each column a line of 16 elements instead.
  CUTLASS_EXT_DEVICE void fill_transposed(const Fragment<float, kWidth>& fragment) const {
    constexpr int kColumnBytes = kFragmentRows * kSize;
    static_assert(kSize == 2);
    const auto rounded = [&](int half, int group) {
      return round_pair<Result>(fragment.at(half, group, 0), fragment.at(half, group, 1));
    };
    const int lane = arch::unhoistable(arch::lane_index());
    char* own = data + swizzle<kColumnBytes>((lane % 8 + lane / 16 * 8) * kColumnBytes +
                                             lane / 8 % 2 * kChunkBytes);
#pragma unroll
    for (int group = 0; group < fragment.kGroups; group += 2) {
      arch::store_matrices<true>(own + 8 * group * kColumnBytes, rounded(0, group),
                                 rounded(1, group), rounded(0, group + 1), rounded(1, group + 1));
    }
  }

  // Copies the first `rows` x `columns` elements to a view of any alignment and strides.
  CUTLASS_EXT_DEVICE void drain(const TensorView& view, Origin origin, int rows,
                                int columns) const {
    Bits* corner = view.at<Bits>(origin.batch, origin.row, origin.column);
    if (view.column_stride == 1) {
      drain_by<(kWidth < kWarpSize ? kWidth : kWarpSize)>(corner, view.row_stride, 1, rows,
                                                          columns);
    } else {
      drain_by<kWarpSize / kFragmentRows>(corner, view.row_stride, view.column_stride, rows,
                                          columns);
    }
  }

  // The warp covers `kAcross` columns at a time, and as many rows as that leaves lanes for.
  template <int kAcross>
  CUTLASS_EXT_DEVICE void drain_by(Bits* corner, int64_t row_stride, int64_t column_stride,
                                   int rows, int columns) const {
    constexpr int kDown = kWarpSize / kAcross;
    constexpr int kSteps = kFragmentRows / kDown * (kWidth / kAcross);
    constexpr int kInFlight = kSteps < 16 ? kSteps : 16;
    const int lane = arch::unhoistable(arch::lane_index());
    const int own_row = kDown == 1 ? 0 : lane / kAcross;
    const int own_column = lane % kAcross;
    const int own = offset(own_row, own_column);
    const auto row = [](int step) { return step / (kWidth / kAcross) * kDown; };
    const auto column = [](int step) { return step % (kWidth / kAcross) * kAcross; };
    Bits* line = corner + own_row * row_stride + own_column * column_stride;
    Bits* element = line;
#pragma unroll
    for (int first = 0; first < kSteps; first += kInFlight) {
      Bits values[kInFlight];
#pragma unroll
      for (int i = 0; i < kInFlight; ++i)
        values[i] = *at<Bits>(own, row(first + i), column(first + i));
#pragma unroll
      for (int step = first; step < first + kInFlight; ++step) {
        arch::store_if(row(step) < rows - own_row && column(step) < columns - own_column, element,
                       values[step - first]);
        element =
            column(step + 1) == 0 ? line += kDown * row_stride : element + kAcross * column_stride;
      }
    }
  }
};

}  // namespace cutlass_ext
