#include <gtest/gtest.h>

#include <map>
#include <set>
#include <tuple>

#include "cutlass_ext/gemm/tile_scheduler.h"

namespace cutlass_ext {
namespace {

TEST(TileScheduler, VisitsEveryTileOnce) {
  const TileGrid grid{7, 5, 2, 3, 1};
  for (int band_rows = 1; band_rows <= 9; ++band_rows) {
    const TileScheduler scheduler(grid, {band_rows, 210});
    std::set<std::tuple<int, int, int, int>> seen;
    for (int item = 0; item < scheduler.items(); ++item) {
      const TileCoord tile = scheduler.coord(scheduler.work(item, 0).tile);
      EXPECT_TRUE(tile.batch.outer < 2 && tile.batch.inner < 3 && tile.row < 7);
      EXPECT_TRUE(tile.column >= 0 && tile.column < 5);
      seen.emplace(tile.batch.outer, tile.batch.inner, tile.row, tile.column);
    }
    EXPECT_EQ(seen.size(), 210);
  }
}

TEST(TileScheduler, SplitsCoverKInOrderAndEvenly) {
  const TileScheduler scheduler({3, 4, 1, 1, 29}, {.whole_tiles = 7, .splits = 3, .parts = 2});
  ASSERT_EQ(scheduler.items(), 7 + 5 * 3);
  std::map<int, int> covered;
  for (int item = 7; item < scheduler.items(); ++item) {
    for (int part = 0; part < 2; ++part) {
      const Work work = scheduler.work(item, part);
      EXPECT_EQ(work.first_k_block, covered[work.tile]);
      EXPECT_TRUE(work.k_blocks == 4 || work.k_blocks == 5);
      EXPECT_EQ(work.partial_slot, item - 7);
      covered[work.tile] += work.k_blocks;
    }
  }
  EXPECT_EQ(covered, (std::map<int, int>{{7, 29}, {8, 29}, {9, 29}, {10, 29}, {11, 29}}));
}

TEST(TileScheduler, WholeTilesNeedNoReduction) {
  const Work work = TileScheduler({3, 4, 1, 1, 29}, {.whole_tiles = 7, .splits = 3}).work(6, 0);
  EXPECT_EQ(work.k_blocks, 29);
  EXPECT_EQ(work.partial_slot, Work::kFinal);
}

}  // namespace
}  // namespace cutlass_ext
