// Ready-made epilogues. Each maps a sum, its row and its column to an element of the result.
#pragma once

#include <cuda/std/type_traits>

#include "cutlass_ext/device/check.h"
#include "cutlass_ext/epilogue/activation.cuh"

namespace cutlass_ext::device {

struct Identity {
  template <class Sum>
  CUTLASS_EXT_DEVICE Sum operator()(Sum sum, int /*row*/, int /*column*/) const {
    return sum;
  }
};

// alpha * sum + beta * c. With a beta of 0, `c` is not read and may be absent.
template <class C, class Scalar = float>
struct LinearCombination {
  Scalar alpha = 1;
  Scalar beta = 0;
  C c;

  template <class Sum>
  CUTLASS_EXT_DEVICE Scalar operator()(Sum sum, int row, int column) const {
    const Scalar product = alpha * static_cast<Scalar>(sum);
    return beta == 0 ? product : product + beta * static_cast<Scalar>(c(row, column));
  }

  Status check(int rows, int columns) const {
    return beta == 0 ? Status{} : check_matrix("c", c, rows, columns);
  }
};

// Relu, or another functor of epilogue/activation.cuh, after the epilogue `Inner`.
template <class Function, class Inner = Identity>
struct Activated {
  Inner inner;

  template <class Sum>
  CUTLASS_EXT_DEVICE auto operator()(Sum sum, int row, int column) const {
    auto value = inner(sum, row, column);
    static_assert(cuda::std::is_same_v<decltype(Function::value(value)), decltype(value)>,
                  "the activation would round this type to float; Clamped keeps it");
    return Function::value(value);
  }

  Status check(int rows, int columns) const { return check_epilogue(inner, rows, columns); }
};

// Limits the value of the epilogue `Inner`. Like the activations, it keeps a NaN.
template <class Inner = Identity, class Scalar = float>
struct Clamped {
  Scalar low;
  Scalar high;
  Inner inner;

  template <class Sum>
  CUTLASS_EXT_DEVICE Scalar operator()(Sum sum, int row, int column) const {
    const auto value = static_cast<Scalar>(inner(sum, row, column));
    return value < low ? low : value > high ? high : value;
  }

  Status check(int rows, int columns) const {
    if (!(low <= high)) return {Status::kInvalidProblem, "the clamp needs low <= high"};
    return check_epilogue(inner, rows, columns);
  }
};

}  // namespace cutlass_ext::device
