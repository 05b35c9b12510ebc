// One matrix product, described without reference to any kernel.
#pragma once

#include "cutlass_ext/layout/operand.h"
#include "cutlass_ext/layout/relu_mask.h"

namespace cutlass_ext {

enum class Activation : uint8_t { kNone, kRelu, kGelu, kGeluTanh, kSilu };

// The largest M, N, K and batch level. Tile coordinates are 32-bit and may overhang the edge.
inline constexpr int64_t kMaxExtent = (int64_t{1} << 31) - 4096;

// The 4-bit weights along K that share a scale and a zero point. Their rows hold whole groups.
inline constexpr int kGroupDepth = 128;

// Makes a product the weight gradient of a layer with ReLU: `a` counts as 0 wherever the mask of
// its transpose is clear. The same launch gives the two views, which may be absent.
struct Gate {
  ReluMask mask;
  TensorView gated_a;   // [m, k]
  TensorView row_sums;  // [m, 1], of gated_a.
};

// out = activation(alpha * scale_a * scale_b * (a @ b) + beta * c + bias), for every batch.
// Every view but `a` and `b` is [m, n]; vectors and scalars broadcast through strides of 0.
struct Problem {
  int m = 0;
  int n = 0;
  int k = 0;
  int outer_batches = 1;
  int inner_batches = 1;
  TensorView a;  // [m, k]
  TensorView b;  // [k, n]
  // For 4-bit weights, [k / kGroupDepth, n] words of two bfloat16: the scale, then the zero point.
  // The weights are then contiguous along K, and aligned.
  TensorView groups;
  TensorView out;
  TensorView c;
  TensorView bias;
  TensorView scale_a;
  TensorView scale_b;
  TensorView preactivation;  // A second result in out's dtype: the activation's argument.
  ReluMask relu_mask;        // A further result, for a later product's gate.
  Gate gate;
  double alpha = 1;
  double beta = 1;
  Activation activation = Activation::kNone;
  bool tf32 = false;               // float32 operands may be rounded to TF32.
  bool may_truncate_sums = false;  // fp8 sums may stay in the tensor cores for all of K.

  int64_t batches() const { return int64_t{outer_batches} * inner_batches; }
  Operand operand_a() const { return {a, m, stored_depth(a)}; }
  Operand operand_b() const { return {b.transposed(), n, stored_depth(b)}; }

  int stored_depth(const TensorView& operand) const {
    return operand.dtype == DType::kInt4 ? round_up(k, kGroupDepth) / 2 : k;
  }

  // A 16-bit `a` may meet integer weights as `b`. Transposed, they are `a`.
  bool widens_b() const { return size_of(b.dtype) < size_of(a.dtype); }
  bool widens_a() const { return size_of(a.dtype) < size_of(b.dtype); }

  bool has_integer_epilogue() const {
    return (a.dtype == DType::kInt8 || a.dtype == DType::kBits) && b.dtype == a.dtype && !scale_a &&
           !scale_b;
  }

  // The same work as out^T = b^T @ a^T.
  Problem transposed() const {
    Problem result = *this;
    result.m = n;
    result.n = m;
    result.a = b.transposed();
    result.b = a.transposed();
    result.groups = groups.transposed();
    for (auto view : kResultShaped) result.*view = (this->*view).transposed();
    return result;
  }

  static constexpr TensorView Problem::*kResultShaped[] = {
      &Problem::out,     &Problem::c,       &Problem::bias,
      &Problem::scale_a, &Problem::scale_b, &Problem::preactivation};
};

}  // namespace cutlass_ext
