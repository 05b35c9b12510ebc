// Activation functions. All of them keep a NaN. `backward` multiplies a gradient by the slope.
#pragma once

#include "cutlass_ext/gemm/problem.h"

namespace cutlass_ext {

CUTLASS_EXT_DEVICE float sigmoid(float x) { return __fdividef(1.0F, 1.0F + __expf(-x)); }

CUTLASS_EXT_DEVICE float max_or_nan(float x, float y) {
  asm("max.NaN.f32 %0, %0, %1;" : "+f"(x) : "f"(y));
  return x;
}

struct Relu {
  static CUTLASS_EXT_DEVICE float value(float x) { return max_or_nan(x, 0); }
  static CUTLASS_EXT_DEVICE float backward(float gradient, float result) {
    return result <= 0 ? 0 : gradient;
  }
};

struct Gelu {
  static constexpr float kSqrtHalf = 0.70710678118654752F;
  static constexpr float kDensityAtZero = 0.3989422804014327F;

  static CUTLASS_EXT_DEVICE float value(float x) { return 0.5F * x * (1.0F + erff(x * kSqrtHalf)); }
  static CUTLASS_EXT_DEVICE float backward(float gradient, float x) {
    return gradient * (0.5F * (1.0F + erff(x * kSqrtHalf)) + x * kDensityAtZero * __expf(-0.5F * x * x));
  }
};

// (1 + tanh(u)) / 2 is sigmoid(2u), which is cheaper and does not cancel for negative u.
struct GeluTanh {
  static constexpr float kLinear = 1.5957691216057308F;  // 2 sqrt(2 / pi)
  static constexpr float kCubic = 0.044715F * kLinear;

  static CUTLASS_EXT_DEVICE float value(float x) {
    return x * sigmoid(x * (kLinear + kCubic * x * x));
  }
  static CUTLASS_EXT_DEVICE float backward(float gradient, float x) {
    const float gate = sigmoid(x * (kLinear + kCubic * x * x));
    return gradient * (gate + x * gate * (1 - gate) * (kLinear + 3 * kCubic * x * x));
  }
};

struct Silu {
  static CUTLASS_EXT_DEVICE float value(float x) { return x * sigmoid(x); }
  static CUTLASS_EXT_DEVICE float backward(float gradient, float x) {
    const float gate = sigmoid(x);
    return gradient * gate * (1 + x * (1 - gate));
  }
};

// Calls `body` with the activation's functor, unless there is none. Branching here, outside the
// loop over elements, lets one kernel serve every activation at no cost.
template <class Body>
CUTLASS_EXT_DEVICE void visit_activation(Activation activation, Body body) {
  if (activation == Activation::kNone) return;
  if (activation == Activation::kRelu) return body(Relu{});
  if (activation == Activation::kGelu) return body(Gelu{});
  if (activation == Activation::kGeluTanh) return body(GeluTanh{});
  body(Silu{});
}

}  // namespace cutlass_ext
