// The one form that every operator's arguments take on their way to a kernel.
#pragma once

#include <ATen/core/Tensor.h>

#include <array>
#include <optional>
#include <string_view>

#include "cutlass_ext/gemm/problem.h"

// The dispatcher needs each kernel to spell out its schema's parameters.
#define CUTLASS_EXT_GEMM_PARAMETERS                                                          \
  const Tensor &a, const Tensor &b, const OptionalTensor &c, const OptionalTensor &bias,     \
      const OptionalTensor &scale_a, const OptionalTensor &scale_b, const at::Scalar &alpha, \
      const at::Scalar &beta, std::string_view activation
#define CUTLASS_EXT_GEMM_ARGUMENTS a, b, c, bias, scale_a, scale_b, alpha, beta, activation
#define CUTLASS_EXT_LINEAR_PARAMETERS \
  const Tensor &input, const Tensor &weight, const OptionalTensor &bias, std::string_view activation
#define CUTLASS_EXT_LINEAR_ARGUMENTS input, weight, bias, activation
#define CUTLASS_EXT_QUANTIZED_PARAMETERS                                                      \
  const Tensor &input, const Tensor &weight, const Tensor &scale, const OptionalTensor &bias, \
      std::string_view scheme, std::string_view activation
#define CUTLASS_EXT_QUANTIZED_ARGUMENTS input, weight, scale, bias, scheme, activation

namespace cutlass_ext::ops {

using at::Tensor;
using OptionalTensor = std::optional<Tensor>;
using OptionalDType = std::optional<at::ScalarType>;
using TensorPair = std::tuple<Tensor, Tensor>;

inline const Tensor kAbsent;
inline const at::Scalar kOne = 1;

inline const Tensor& or_absent(const OptionalTensor& tensor) { return tensor ? *tensor : kAbsent; }

// In the order of Activation's values.
inline constexpr std::array<std::string_view, 5> kActivationNames = {"none", "relu", "gelu",
                                                                     "gelu_tanh", "silu"};

inline std::string_view name_of(Activation activation) {
  return kActivationNames[static_cast<size_t>(activation)];
}

inline Activation parse_activation(std::string_view name) {
  const auto* found = std::find(kActivationNames.begin(), kActivationNames.end(), name);
  TORCH_CHECK(found != kActivationNames.end(), "cutlass_ext: activation is '", name,
              "', expected one of ", c10::Join(", ", kActivationNames));
  return static_cast<Activation>(found - kActivationNames.begin());
}

struct NamedTensor {
  const char* name;
  const Tensor& tensor;
};

// Borrows from the operator's caller. An absent tensor is undefined.
struct Arguments {
  const Tensor& a;
  const Tensor& b;
  const Tensor& c;
  const Tensor& bias;
  const Tensor& scale_a;
  const Tensor& scale_b;
  const at::Scalar& alpha;
  const at::Scalar& beta;
  Activation activation;
  bool linear;             // `b` is a layer's weight: [N, K] instead of [K, N].
  bool quantized = false;  // `b` and `scale_b` are those of `quantized_linear`.

  const char* a_name() const { return linear ? "input" : "a"; }
  const char* b_name() const { return linear ? "weight" : "b"; }
  bool a_is_vector() const { return a.dim() == 1; }
  bool b_is_vector() const { return b.dim() == 1; }
  bool b_is_transposed() const { return linear && !b_is_vector(); }
  bool scaled() const { return scale_a.defined() || scale_b.defined(); }
  bool integer_arithmetic() const { return a.scalar_type() == at::kChar && !scaled(); }

  std::array<NamedTensor, 6> tensors() const {
    return {{{a_name(), a},
             {b_name(), b},
             {"c", c},
             {"bias", bias},
             {"scale_a", scale_a},
             {quantized ? "scale" : "scale_b", scale_b}}};
  }
};

inline Arguments gemm_arguments(CUTLASS_EXT_GEMM_PARAMETERS) {
  return {.a = a,
          .b = b,
          .c = or_absent(c),
          .bias = or_absent(bias),
          .scale_a = or_absent(scale_a),
          .scale_b = or_absent(scale_b),
          .alpha = alpha,
          .beta = beta,
          .activation = parse_activation(activation),
          .linear = false};
}

inline Arguments linear_arguments(CUTLASS_EXT_LINEAR_PARAMETERS) {
  return {.a = input,
          .b = weight,
          .c = kAbsent,
          .bias = or_absent(bias),
          .scale_a = kAbsent,
          .scale_b = kAbsent,
          .alpha = kOne,
          .beta = kOne,
          .activation = parse_activation(activation),
          .linear = true};
}

// Only 4-bit weights are unsigned, and only they have a scale for each group.
inline bool has_groups(const Tensor& weight) { return weight.scalar_type() == at::kByte; }

inline Arguments quantized_arguments(const Tensor& input, const Tensor& weight, const Tensor& scale,
                                     const OptionalTensor& bias, std::string_view activation) {
  return {input,
          weight,
          kAbsent,
          or_absent(bias),
          kAbsent,
          scale,
          kOne,
          kOne,
          parse_activation(activation),
          /*linear=*/true,
          /*quantized=*/true};
}

// Scalar::equal refuses the symbolic numbers that torch.compile passes.
inline bool equals(const at::Scalar& scalar, double value) {
  return scalar.toComplexDouble() == value;
}

// Adds no guard on a symbolic size.
inline bool is_one(const c10::SymInt& size) { return TORCH_GUARD_OR_FALSE(size.sym_eq(1)); }

}  // namespace cutlass_ext::ops
