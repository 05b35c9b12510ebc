// Views under which ATen's broadcasting agrees with a product's: everything is [..., rows,
// columns].
#pragma once

#include "ops/arguments.h"

namespace cutlass_ext::ops {

// Which of M and N the result lacks because an operand is a vector.
struct MatrixForm {
  bool a_is_vector;
  bool b_is_vector;

  static MatrixForm of(const Arguments& args) { return {args.a_is_vector(), args.b_is_vector()}; }

  Tensor of_a(const Tensor& a) const { return a_is_vector ? a.unsqueeze(0) : a; }
  Tensor of_b(const Tensor& b) const { return b_is_vector ? b.unsqueeze(1) : b; }

  Tensor of_result(Tensor result) const {
    if (b_is_vector) result = result.unsqueeze(-1);
    return a_is_vector ? result.unsqueeze(-2) : result;
  }

  Tensor to_result(Tensor matrices) const {
    if (a_is_vector) matrices = matrices.squeeze(-2);
    return b_is_vector ? matrices.squeeze(-1) : matrices;
  }
};

// A scale of one element may have more dimensions than the result.
inline Tensor times_scale(const Tensor& matrices, const Tensor& scale) {
  if (!scale.defined()) return matrices;
  return matrices.mul(is_one(scale.sym_numel()) ? scale.squeeze() : scale);
}

}  // namespace cutlass_ext::ops
