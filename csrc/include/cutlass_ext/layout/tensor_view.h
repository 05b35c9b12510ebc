// A batch of strided matrices in global memory.
#pragma once

#include "cutlass_ext/dtype.h"

namespace cutlass_ext {

// Batches have two levels, so that [batch, head] views of attention need no copy.
struct BatchCoord {
  int outer = 0;
  int inner = 0;
};

// Strides count elements and are never negative. A stride of 0 broadcasts.
struct TensorView {
  void* data = nullptr;  // Null for an absent operand.
  int64_t row_stride = 0;
  int64_t column_stride = 0;
  int64_t outer_stride = 0;
  int64_t inner_stride = 0;
  DType dtype = DType::kFloat32;

  CUTLASS_EXT_HOST_DEVICE explicit operator bool() const { return data != nullptr; }

  CUTLASS_EXT_HOST_DEVICE int64_t offset(BatchCoord batch, int64_t row, int64_t column) const {
    return batch.outer * outer_stride + batch.inner * inner_stride + row * row_stride +
           column * column_stride;
  }

  template <class T>
  CUTLASS_EXT_HOST_DEVICE T* at(BatchCoord batch, int64_t row, int64_t column) const {
    return static_cast<T*>(data) + offset(batch, row, column);
  }

  CUTLASS_EXT_HOST_DEVICE char* address(BatchCoord batch, int64_t row, int64_t column) const {
    return static_cast<char*>(data) + offset(batch, row, column) * size_of(dtype);
  }

  TensorView transposed() const {
    return {data, column_stride, row_stride, outer_stride, inner_stride, dtype};
  }

  // The view whose first element is the given one.
  TensorView starting_at(BatchCoord batch, int64_t row, int64_t column) const {
    TensorView view = *this;
    if (data != nullptr) view.data = address(batch, row, column);
    return view;
  }
};

}  // namespace cutlass_ext
