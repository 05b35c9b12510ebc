// One bit for each element of a ReLU's result, set where the gradient passes.
//
// The bytes are [row / 64][column / 32][row / 16 % 4][row / 2 % 4][column % 8][row % 2], and within
// each the bit is column / 8 % 4 * 2 + row / 8 % 2. That gives each lane of the product that reads
// the mask two bytes for each 16 rows.
#pragma once

#include "cutlass_ext/common.h"

namespace cutlass_ext {

struct ReluMask {
  static constexpr int kBlockRows = 64;
  static constexpr int kBlockColumns = 32;
  static constexpr int kBlockBytes = kBlockRows * kBlockColumns / 8;
  static constexpr int kSlabBytes = kBlockBytes / 4;  // Of 16 rows.
  static constexpr int kColumnAlignment = 128;        // So that tiles can read it whole.

  uint8_t* data = nullptr;
  int blocks_across = 0;

  static int blocks_for(int columns) { return round_up(columns, kColumnAlignment) / kBlockColumns; }

  CUTLASS_EXT_HOST_DEVICE explicit operator bool() const { return data != nullptr; }

  // Of the 16 rows by 32 columns that begin there.
  CUTLASS_EXT_HOST_DEVICE uint8_t* slab_at(unsigned row, unsigned column) const {
    const int64_t block = int64_t{row / kBlockRows} * blocks_across + column / kBlockColumns;
    return data + block * kBlockBytes + int64_t{row / 16 % 4} * kSlabBytes;
  }
};

}  // namespace cutlass_ext
