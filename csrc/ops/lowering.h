// From tensors of any rank to the runtime's problems, without copying or expanding an operand.
#pragma once

#include "cutlass_ext/gemm/problem.h"
#include "ops/call.h"

namespace cutlass_ext::ops {

// Throws for a dtype that has no CUDA kernel. uint8 holds 4-bit weights.
DType lower_dtype(at::ScalarType dtype);

// Of the first two dimensions. `matrix` may be absent.
TensorView lower_matrix(const Tensor& matrix, DType dtype);

// The tensor itself if it is contiguous and 16-byte aligned, otherwise a copy.
Tensor dense_and_aligned(const Tensor& tensor);

// A call is one Problem, unless more than two of its batch dimensions can neither merge with each
// other nor fold into M or N. Then it is several that differ only in their addresses.
class Lowering {
 public:
  static constexpr int kViewCount = 8;

  // One dimension of the iteration space, and the stride of each of the Problem's views along it.
  struct Axis {
    int64_t extent = 1;
    std::array<int64_t, kViewCount> strides = {};
  };
  using Axes = c10::SmallVector<Axis, 6>;

  explicit Lowering(const Call& call);

  // Zero for an empty result.
  int64_t problem_count() const { return problem_count_; }
  Problem problem(int64_t index) const;

 private:
  Problem first_;
  Axes looped_;
  Tensor widened_bias_;
  int64_t problem_count_ = 0;
};

}  // namespace cutlass_ext::ops
