// An operand that threads copy into shared memory themselves, without TMA.
#pragma once

#include "cutlass_ext/layout/operand.h"

namespace cutlass_ext {

// One operand's part of a stage. Each line has a spare chunk, which holds what a misaligned line
// spills over and spreads the lines over the banks.
struct PaddedStage {
  int lines;
  int line_bytes;

  CUTLASS_EXT_HOST_DEVICE constexpr int pitch() const { return line_bytes + kChunkBytes; }
  CUTLASS_EXT_HOST_DEVICE constexpr int bytes() const { return lines * pitch(); }

  static CUTLASS_EXT_HOST_DEVICE constexpr PaddedStage of(Major major, int rows,
                                                          int element_bytes) {
    if (major == Major::kDepth) return {rows, kLineBytes};
    return {kLineBytes / element_bytes, round_up(rows * element_bytes, kChunkBytes)};
  }
};

struct CopiedOperand {
  TensorView lines;  // Its rows are the operand's lines.
  Major major = Major::kDepth;
  bool is_contiguous = true;
  bool is_aligned = false;
  uintptr_t end = 0;  // The address after the operand's last element.

  CopiedOperand() = default;

  CopiedOperand(const Operand& operand, Major line_direction, BatchCoord last_batch)
      : lines(operand.lines(line_direction)),
        major(line_direction),
        is_contiguous(operand.is_contiguous(major)),
        is_aligned(operand.is_aligned(major)),
        end(reinterpret_cast<uintptr_t>(operand.view.data) +
            (operand.view.offset(last_batch, operand.rows - 1, operand.depth - 1) + 1) *
                size_of(lines.dtype)) {}
};

}  // namespace cutlass_ext
