// The epilogue's arguments, reduced to a list of steps.
#pragma once

#include <cstdlib>

#include "cutlass_ext/gemm/kernel_shape.h"
#include "cutlass_ext/gemm/problem.h"

namespace cutlass_ext {

// A factor of the epilogue, in the form for either kind of arithmetic.
struct Coefficient {
  float real = 1;
  int32_t integer = 1;
};

// One tensor that is multiplied into the sums, or added to them after scaling.
struct EpilogueTerm {
  TensorView view;
  Coefficient coefficient;
  bool multiplies = false;
};

// One byte for each narrow fragment of the result, set where the sums are not finite.
struct RepairFlags {
  uint8_t* data = nullptr;
  int rows = 0;
  int columns = 0;
  int inner_batches = 0;
};

struct EpilogueParams {
  static constexpr int kPreactivation = 0;
  static constexpr int kResult = 1;

  int m = 0;
  int n = 0;
  int term_count = 0;
  Coefficient alpha;
  Activation activation = Activation::kNone;
  bool is_integer = false;
  TensorView outputs[2];
  EpilogueTerm terms[4];
  RepairFlags repair;

  EpilogueParams() = default;

  explicit EpilogueParams(const Problem& problem)
      : m(problem.m),
        n(problem.n),
        activation(problem.activation),
        is_integer(problem.has_integer_epilogue()),
        outputs{problem.preactivation, problem.out} {
    const auto coefficient = [&](double value) {
      return Coefficient{static_cast<float>(value), is_integer ? static_cast<int32_t>(value) : 0};
    };
    const auto append = [&](const TensorView& view, double factor, bool multiplies) {
      if (view) terms[term_count++] = {view, coefficient(factor), multiplies};
    };
    alpha = coefficient(problem.alpha);
    if (problem.alpha != 0) {
      append(problem.scale_a, 1, true);
      append(problem.scale_b, 1, true);
    }
    if (problem.beta != 0) append(problem.c, problem.beta, false);
    append(problem.bias, 1, false);
  }
};

}  // namespace cutlass_ext
