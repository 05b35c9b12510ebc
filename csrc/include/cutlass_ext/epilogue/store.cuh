// Writes fragments to the result through shared memory, which makes the stores coalesced.
#pragma once

#include "cutlass_ext/arch/copy.cuh"
#include "cutlass_ext/epilogue/convert.cuh"
#include "cutlass_ext/epilogue/params.h"
#include "cutlass_ext/layout/swizzle.h"

namespace cutlass_ext {

// A fragment is staged as swizzled panels of 16 rows, each row at most one line long.
template <class Result, int kColumns>
struct Panel {
  static constexpr int kWidth = kColumns * sizeof(Result) < kLineBytes
                                    ? kColumns
                                    : kLineBytes / static_cast<int>(sizeof(Result));
  static constexpr int kRowBytes = kWidth * sizeof(Result);
  static constexpr int kBytes = kFragmentRows * kRowBytes;

  static CUTLASS_EXT_DEVICE int offset(int row, int column) {
    return swizzle<kRowBytes>(row * kRowBytes + column * static_cast<int>(sizeof(Result)));
  }

  template <class Value>
  static CUTLASS_EXT_DEVICE void fill(char* panel, const Fragment<Value, kColumns>& fragment,
                                      int first_column) {
    const int corner = arch::unhoistable(offset(lane_row(), lane_column()));
#pragma unroll
    for (int group = 0; group < kWidth / 8; ++group) {
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        const int source = first_column / 8 + group;
        // The swizzle is linear over exclusive or, which makes this one instruction.
        store_rounded<Result>(panel + (corner ^ offset(0, 8 * group)) + offset(8 * half, 0),
                              fragment.at(half, source, 0), fragment.at(half, source, 1));
      }
    }
  }

  // Element by element, for any alignment. The warp covers `kLaneColumns` columns at a time.
  template <int kLaneColumns>
  static CUTLASS_EXT_DEVICE void drain(const char* panel, const TensorView& view, Origin origin,
                                       int rows, int columns) {
    constexpr int kLaneRows = kWarpSize / kLaneColumns;
    const int lane = arch::unhoistable(arch::lane_index());
    const int first_row = kLaneRows == 1 ? 0 : lane / kLaneColumns;
    const int first_column = lane % kLaneColumns;
    Result* corner =
        view.at<Result>(origin.batch, origin.row + first_row, origin.column + first_column);
#pragma unroll(kLaneRows == kFragmentRows ? 4 : 1)
    for (int column = first_column; column < min(columns, kWidth); column += kLaneColumns) {
      Result values[kFragmentRows / kLaneRows];
#pragma unroll
      for (int i = 0; i < kFragmentRows / kLaneRows; ++i) {
        values[i] = *reinterpret_cast<const Result*>(panel + offset(first_row + i * kLaneRows, column));
      }
      Result* element = corner;
#pragma unroll
      for (int i = 0; i < kFragmentRows / kLaneRows; ++i, element += kLaneRows * view.row_stride) {
        if (first_row + i * kLaneRows < rows) *element = values[i];
      }
      corner += kLaneColumns * view.column_stride;
    }
  }
};

// One warp's staging buffers. With `kHasTma`, aligned results leave asynchronously.
template <bool kHasTma>
class ResultWriter {
 public:
  // `maps` holds a tensor map for each output, or is null. `buffers` is 1, 2, 4 or 8 panels.
  CUTLASS_EXT_DEVICE explicit ResultWriter(char* staging, const CUtensorMap* maps = nullptr,
                                           int buffers = 1, uint64_t policy = 0)
      : staging_(staging), maps_(maps), buffers_(buffers), policy_(policy) {}

  template <class Result, class Value, int kColumns>
  CUTLASS_EXT_DEVICE void write(const Fragment<Value, kColumns>& fragment,
                                const EpilogueParams& params, int output, Origin origin) {
    using Staged = Panel<Result, kColumns>;
#pragma unroll
    for (int column = 0; column < kColumns; column += Staged::kWidth) {
      char* panel = staging_ + acquire_buffer() * Staged::kBytes;
      Staged::fill(panel, fragment, column);
      flush<Staged>(panel, params, output, origin.shifted(0, column));
    }
  }

  // Shared memory must outlive the stores that read it.
  CUTLASS_EXT_DEVICE void finish() const {
    if (uses_tma()) arch::tma_store_wait<0>();
  }

 private:
  CUTLASS_EXT_DEVICE bool uses_tma() const { return kHasTma && maps_ != nullptr; }

  CUTLASS_EXT_DEVICE int acquire_buffer() {
    if constexpr (kHasTma) {
      if (buffers_ == 8) {
        arch::tma_store_wait<7>();
      } else if (buffers_ == 4) {
        arch::tma_store_wait<3>();
      } else if (buffers_ == 2) {
        arch::tma_store_wait<1>();
      } else {
        arch::tma_store_wait<0>();
      }
    }
    __syncwarp();
    return written_++ & (buffers_ - 1);
  }

  template <class Staged>
  CUTLASS_EXT_DEVICE void flush(const char* panel, const EpilogueParams& params, int output,
                                Origin origin) const {
    if constexpr (kHasTma) {
      if (uses_tma()) {
        cuda::ptx::fence_proxy_async(cuda::ptx::space_shared);
        __syncwarp();
        if (arch::elect_one()) {
          arch::tma_store(&maps_[output],
                          {origin.column, origin.row, origin.batch.inner, origin.batch.outer},
                          panel, policy_);
        }
        return;
      }
    }
    __syncwarp();
    const TensorView& view = params.outputs[output];
    const int rows = params.m - origin.row;
    const int columns = params.n - origin.column;
    if (view.row_stride == 1) {
      Staged::template drain<kWarpSize / kFragmentRows>(panel, view, origin, rows, columns);
    } else {
      constexpr int kLaneColumns = Staged::kWidth < kWarpSize ? Staged::kWidth : kWarpSize;
      Staged::template drain<kLaneColumns>(panel, view, origin, rows, columns);
    }
  }

  char* staging_;
  const CUtensorMap* maps_;
  int buffers_;
  uint64_t policy_;
  uint32_t written_ = 0;
};

}  // namespace cutlass_ext
