// What the backends of `quantized_linear` and `_dequantize` share.
#pragma once

#include "ops/checks.h"

namespace cutlass_ext::ops {

struct Scheme {
  std::string_view name;
  at::ScalarType weight_dtype;
  bool rounds_rows;  // Of the input, to the weight's dtype.

  // The input as the product, or the rounding of rows, takes it.
  Tensor operand_of(const Tensor& input) const {
    return !rounds_rows && input.scalar_type() == at::kFloat ? input.to(at::kBFloat16) : input;
  }
};

// Finds the scheme, and checks the arguments' dtypes against it.
const Scheme& check_scheme(std::string_view name, const Arguments& args);

void check_dequantize(const Tensor& weight, const Tensor& scale, int64_t in_features,
                      at::ScalarType dtype);

Tensor dequantize_through_aten(const Tensor& weight, const Tensor& scale, int64_t in_features,
                               at::ScalarType dtype);

}  // namespace cutlass_ext::ops
