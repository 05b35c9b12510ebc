// Writes fragments to the result: by TMA, from the registers, or coalesced through shared memory.
#pragma once

#include "cutlass_ext/epilogue/panel.cuh"
#include "cutlass_ext/epilogue/params.h"
#include "cutlass_ext/epilogue/store.cuh"
#include "cutlass_ext/visit.cuh"

namespace cutlass_ext {

struct Unchanged {
  template <class Columns>
  CUTLASS_EXT_DEVICE Columns operator()(const Columns& columns, int /*first_column*/) const {
    return columns;
  }
};

// One warp's staging buffers, for panels of at most `kMaxWidth` columns. With `kHasTma`, aligned
// results leave asynchronously. With `kTransposes` those are 16-bit, and run down the rows.
template <int kMaxWidth, bool kHasTma, bool kTransposes = false>
class ResultWriter {
 public:
  // `maps` holds a tensor map for each output, or is null. With maps there are 2, 4 or 8 buffers.
  CUTLASS_EXT_DEVICE explicit ResultWriter(char* staging, const CUtensorMap* maps = nullptr,
                                           int buffers = 1)
      : staging_(staging), maps_(maps), buffers_(buffers) {}

  template <class Result, class Value, int kColumns>
  CUTLASS_EXT_DEVICE void write(const Fragment<Value, kColumns>& fragment,
                                const EpilogueParams& params, int output, Origin origin) {
    using Staged = Panel<Result, kMaxWidth>;
    if constexpr (kHasTma && (!kTransposes || sizeof(Result) == 2)) {
      if (maps_ != nullptr) return send<Result>(fragment, params, output, origin);
    }
    const TensorView& view = params.outputs[output];
    const int rows = params.m - origin.row;
    const int columns = min(params.n - origin.column, kColumns);
    // Pairs of wide results fill whole sectors by themselves.
    if (params.stores_pairs && (!kHasTma || sizeof(Result) == 4)) {
      return store_pairs<Result>(fragment, view, origin, rows, columns);
    }
    // In a transposed result, a column of eight wide elements is a sector too.
    if (kColumns == 8 || (kHasTma && sizeof(Result) == 4 && view.row_stride == 1))
      return store_elements<Result>(fragment, view, origin, rows, columns);
    const Staged panel{staging_};
#pragma unroll 1
    for (int column = 0; column < columns; column += Staged::kWidth) {
      __syncwarp();
      visit_index<kColumns / Staged::kWidth>(column / Staged::kWidth, [&](int index) {
        panel.fill(fragment.template columns_from<Staged::kWidth>(index * Staged::kWidth));
      });
      __syncwarp();
      panel.drain(view, origin.shifted(0, column), rows, columns - column);
    }
  }

  // Writes `map(columns, first_column)` of each panel's columns through TMA. Two panels share
  // each fence, which costs as much as filling one.
  template <class Result, class Value, int kColumns, class Map = Unchanged>
  CUTLASS_EXT_DEVICE void send(const Fragment<Value, kColumns>& fragment,
                               const EpilogueParams& params, int output, Origin origin,
                               const Map& map = {}) {
    using Staged = Panel<Result, kMaxWidth>;
    constexpr int kPanels = kColumns / Staged::kWidth;
#pragma unroll
    for (int first = 0; first < kPanels; first += 2) {
      if (first > 0 && origin.column + first * Staged::kWidth >= params.n) break;
      const int count = first + 1 < kPanels ? 2 : 1;
      const auto panel = [&](int i) {
        return Staged{staging_ + ((written_ + i) & (buffers_ - 1)) * Staged::kBytes};
      };
      count == 2 ? wait_for_buffers<2>() : wait_for_buffers<1>();
#pragma unroll
      for (int i = 0; i < count; ++i) {
        const int column = (first + i) * Staged::kWidth;
        const auto results = map(fragment.template columns_from<Staged::kWidth>(column), column);
        if constexpr (kTransposes) {
          panel(i).fill_transposed(results);
        } else {
          panel(i).fill(results);
        }
      }
      cuda::ptx::fence_proxy_async(cuda::ptx::space_shared);
      __syncwarp();
      if (arch::elect_one()) {
#pragma unroll
        for (int i = 0; i < count; ++i) {
          const int column = origin.column + (first + i) * Staged::kWidth;
          arch::tma_store(&maps_[output],
                          {kTransposes ? origin.row : column, kTransposes ? column : origin.row,
                           origin.batch.inner, origin.batch.outer},
                          panel(i).data);
        }
      }
      written_ += count;
    }
  }

  CUTLASS_EXT_DEVICE char* staging() const { return staging_; }

  // Shared memory must outlive the stores that read it.
  CUTLASS_EXT_DEVICE void finish() {
    arch::tma_store_wait<0>();
    written_ = 0;
  }

 private:
  template <int kCount>
  CUTLASS_EXT_DEVICE void wait_for_buffers() const {
    arch::tma_store_wait<8 - kCount>();
    if (buffers_ <= 4) arch::tma_store_wait<4 - kCount>();
    if (buffers_ <= 2) arch::tma_store_wait<2 - kCount>();
    __syncwarp();
  }

  char* staging_;
  const CUtensorMap* maps_;
  int buffers_;
  uint32_t written_ = 0;
};

}  // namespace cutlass_ext
