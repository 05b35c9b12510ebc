// Numbers the tiles of a product, and splits the last of them along K.
#pragma once

#include <algorithm>

#include "cutlass_ext/fast_divisor.h"
#include "cutlass_ext/layout/tensor_view.h"

namespace cutlass_ext {

// The tiles that cover a product. Where a cluster shares operands, a tile is the whole cluster's.
struct TileGrid {
  int rows = 1;
  int columns = 1;
  int outer_batches = 1;
  int inner_batches = 1;
  int k_blocks = 0;

  int64_t tiles() const { return int64_t{rows} * columns * outer_batches * inner_batches; }
};

struct TileOrder {
  int band_rows = 1;    // Tiles go down a band's rows first, so that a wave shares operands in L2.
  int whole_tiles = 0;  // The first tiles, which are not split.
  int splits = 1;       // Work items for each other tile; a second kernel adds their sums.
  int parts = 1;        // Blocks that share such an item and add their sums themselves.
};

struct TileCoord {
  BatchCoord batch;
  int row;
  int column;
};

struct Work {
  static constexpr int kFinal = -1;

  int tile;
  int first_k_block;
  int k_blocks;
  int partial_slot;  // Where the sums await the reduction kernel, or kFinal.
};

class TileScheduler {
 public:
  TileScheduler() = default;

  TileScheduler(const TileGrid& grid, const TileOrder& order)
      : band_rows_(std::min(order.band_rows, grid.rows)),
        last_band_rows_(std::max(grid.rows % band_rows_.value(), 1)),
        band_tiles_(band_rows_.value() * grid.columns),
        batch_tiles_(grid.rows * grid.columns),
        inner_batches_(grid.inner_batches),
        split_tiles_(std::max(static_cast<int>(grid.tiles()) - order.whole_tiles, 1)),
        full_bands_(grid.rows / band_rows_.value()),
        columns_(grid.columns),
        k_blocks_(grid.k_blocks),
        piece_k_blocks_(grid.k_blocks / (order.splits * order.parts)),
        longer_pieces_(grid.k_blocks % (order.splits * order.parts)),
        items_(order.whole_tiles +
               (static_cast<int>(grid.tiles()) - order.whole_tiles) * order.splits),
        order_(order) {}

  CUTLASS_EXT_HOST_DEVICE int items() const { return items_; }
  CUTLASS_EXT_HOST_DEVICE int split_tiles() const { return split_tiles_.value(); }
  CUTLASS_EXT_HOST_DEVICE const TileOrder& order() const { return order_; }

  CUTLASS_EXT_HOST_DEVICE Work work(int item, int part) const {
    if (item < order_.whole_tiles) return {item, 0, k_blocks_, Work::kFinal};
    const int slot = item - order_.whole_tiles;
    const auto [split, tile] = split_tiles_.divide(slot);
    const int piece = split * order_.parts + part;
    const bool longer = piece < longer_pieces_;
    return {order_.whole_tiles + tile, piece * piece_k_blocks_ + (longer ? piece : longer_pieces_),
            piece_k_blocks_ + (longer ? 1 : 0), order_.splits > 1 ? slot : Work::kFinal};
  }

  CUTLASS_EXT_HOST_DEVICE TileCoord coord(int tile) const {
    const auto [batch, in_batch] = batch_tiles_.divide(tile);
    const auto [outer, inner] = inner_batches_.divide(batch);
    const auto [band, in_band] = band_tiles_.divide(in_batch);
    const auto [step, row] = (band < full_bands_ ? band_rows_ : last_band_rows_).divide(in_band);
    // Odd bands run backwards, and so begin with the columns that are still in L2.
    const int column = band % 2 == 0 ? step : columns_ - 1 - step;
    return {{outer, inner}, band * band_rows_.value() + row, column};
  }

 private:
  FastDivisor band_rows_;
  FastDivisor last_band_rows_;
  FastDivisor band_tiles_;
  FastDivisor batch_tiles_;
  FastDivisor inner_batches_;
  FastDivisor split_tiles_;
  int full_bands_ = 0;
  int columns_ = 0;
  int k_blocks_ = 0;
  int piece_k_blocks_ = 0;
  int longer_pieces_ = 0;
  int items_ = 0;
  TileOrder order_;
};

}  // namespace cutlass_ext
