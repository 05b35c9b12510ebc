// An operand of a product as [rows, depth], and which way it is contiguous.
#pragma once

#include <optional>

#include "cutlass_ext/layout/swizzle.h"
#include "cutlass_ext/layout/tensor_view.h"

namespace cutlass_ext {

// The direction in which memory is contiguous: along K, or along the rows (M of a, N of b).
enum class Major : uint8_t { kDepth, kRows };

// `b` is held transposed, so that both operands are handled alike.
struct Operand {
  TensorView view;
  int rows = 0;
  int depth = 0;

  // The view whose rows are the lines: runs of elements in the given direction.
  TensorView lines(Major major) const { return major == Major::kDepth ? view : view.transposed(); }
  int line_count(Major major) const { return major == Major::kDepth ? rows : depth; }
  int line_length(Major major) const { return major == Major::kDepth ? depth : rows; }

  bool is_contiguous(Major major) const {
    return lines(major).column_stride == 1 || line_length(major) == 1;
  }

  // Contiguous, with every line starting on a 16-byte boundary.
  bool is_aligned(Major major) const {
    const int64_t pitch = line_count(major) > 1 ? lines(major).row_stride : 0;
    const auto strides = (pitch | view.outer_stride | view.inner_stride) * size_of(view.dtype);
    return is_contiguous(major) &&
           (reinterpret_cast<uintptr_t>(view.data) | strides) % kChunkBytes == 0;
  }

  // The direction with the longer contiguous lines, if there is one.
  std::optional<Major> major() const {
    if (view.column_stride == 1 && depth > 1) return Major::kDepth;
    if (view.row_stride == 1 && rows > 1) return Major::kRows;
    if (depth == 1) return Major::kDepth;
    if (rows == 1) return Major::kRows;
    return std::nullopt;
  }
};

}  // namespace cutlass_ext
