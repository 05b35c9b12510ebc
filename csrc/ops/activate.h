// The activations as ATen's operators, outside any product.
#pragma once

#include <ATen/ops/gelu.h>
#include <ATen/ops/silu.h>

#include "ops/arguments.h"

namespace cutlass_ext::ops {

inline Tensor activate(const Tensor& values, Activation activation) {
  switch (activation) {
    case Activation::kRelu:
      return values.relu();
    case Activation::kGelu:
      return at::gelu(values);
    case Activation::kGeluTanh:
      return at::gelu(values, "tanh");
    case Activation::kSilu:
      return at::silu(values);
    default:
      return values;
  }
}

}  // namespace cutlass_ext::ops
