// Activation functions. All of them keep a NaN. `backward` multiplies a gradient by the slope.
#pragma once

#include "cutlass_ext/gemm/problem.h"

namespace cutlass_ext {

inline constexpr float kLog2E = 1.4426950408889634F;

// Flushing subnormals makes each of these one instruction.
CUTLASS_EXT_DEVICE float quick_exp2(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

CUTLASS_EXT_DEVICE float quick_reciprocal(float x) {
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

CUTLASS_EXT_DEVICE float sigmoid(float x) { return quick_reciprocal(1 + quick_exp2(-kLog2E * x)); }

CUTLASS_EXT_DEVICE double sigmoid(double x) { return 1 / (1 + exp(-x)); }

// `y` is a number.
CUTLASS_EXT_DEVICE float max_or_nan(float x, float y) {
#if __CUDA_ARCH__ >= 800
  asm("max.NaN.f32 %0, %0, %1;" : "+f"(x) : "f"(y));
  return x;
#else
  return x <= y ? y : x;
#endif
}

struct Relu {
  static CUTLASS_EXT_DEVICE float value(float x) { return max_or_nan(x, 0); }
  static CUTLASS_EXT_DEVICE double value(double x) { return x <= 0 ? 0 : x; }
  static CUTLASS_EXT_DEVICE float backward(float gradient, float result) {
    return result <= 0 ? 0 : gradient;
  }
};

// The normal distribution function, to within 2^-23, in half the instructions of erff. The
// polynomial is a minimax fit to the logarithm of the tail, and falls without end as that does.
CUTLASS_EXT_DEVICE float normal_cdf(float x) {
  constexpr float kCoefficients[] = {-9.38197672e-7F, 1.67725884e-5F, -8.24248054e-5F,
                                     -3.71834612e-4F, 7.34149897e-3F, -5.26634939e-2F,
                                     -0.459162921F,   -1.1511091F,    -1};
  float tail = kCoefficients[0];
#pragma unroll
  for (int i = 1; i < sizeof(kCoefficients) / sizeof(float); ++i)
    tail = fmaf(tail, fabsf(x), kCoefficients[i]);
  tail = quick_exp2(tail);
  return x < 0 ? tail : 1 - tail;
}

struct Gelu {
  static constexpr float kDensityAtZero = 0.3989422804014327F;

  static CUTLASS_EXT_DEVICE float value(float x) { return x * normal_cdf(x); }
  static CUTLASS_EXT_DEVICE double value(double x) { return x * normcdf(x); }
  static CUTLASS_EXT_DEVICE float backward(float gradient, float x) {
    return gradient * (normal_cdf(x) + x * kDensityAtZero * quick_exp2(-0.5F * kLog2E * x * x));
  }
};

// (1 + tanh(u)) / 2 is sigmoid(2u), which is cheaper and does not cancel for negative u.
struct GeluTanh {
  static constexpr double kExactLinear = 1.5957691216057308;  // 2 sqrt(2 / pi)
  static constexpr double kExactCubic = 0.044715 * kExactLinear;
  static constexpr float kLinear = kExactLinear;
  static constexpr float kCubic = kExactCubic;

  template <class Real>
  static CUTLASS_EXT_DEVICE Real value(Real x) {
    return x * sigmoid(x * (Real{kExactLinear} + Real{kExactCubic} * x * x));
  }
  static CUTLASS_EXT_DEVICE float backward(float gradient, float x) {
    const float gate = sigmoid(x * (kLinear + kCubic * x * x));
    return gradient * (gate + x * gate * (1 - gate) * (kLinear + 3 * kCubic * x * x));
  }
};

struct Silu {
  template <class Real>
  static CUTLASS_EXT_DEVICE Real value(Real x) {
    return x * sigmoid(x);
  }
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
