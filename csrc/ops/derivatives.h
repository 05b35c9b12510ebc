// The derivatives of a product, as pure functions written in this library's own operators.
#pragma once

#include "ops/arguments.h"

namespace cutlass_ext::ops {

// The differentiable inputs, in the order of their gradients.
enum Input : uint8_t { kInputA, kInputB, kInputC, kInputBias, kInputCount };

// The tensors that backward may read. A ReluMask stands in for the slope's source.
enum Saved : uint8_t {
  kSavedA,
  kSavedB,
  kSavedScaleA,
  kSavedScaleB,
  kSavedSlope,
  kSavedMask,
  kSavedCount
};
using SavedTensors = std::array<Tensor, kSavedCount>;

// What an operand's gradient needs to know of it, so that the operand itself need not be kept.
// There are no sizes here: a compiled backward serves them all.
struct OperandLayout {
  int64_t dimensions = 0;
  uint64_t unit_batches = 0;  // Bit d is set if batch dimension d has size 1.
  bool column_major = false;

  static OperandLayout of(const Tensor& operand);
};

struct BackwardSettings {
  OperandLayout a;
  OperandLayout b;
  bool b_is_transposed = false;
  at::ScalarType operand_dtype = at::kFloat;
  OptionalDType bias_dtype;
  at::Scalar alpha;
  at::Scalar beta;
  Activation activation = Activation::kNone;
  // The K of a quantised weight. The shape of a 4-bit one gives it only in whole groups.
  std::optional<int64_t> quantized_depth;

  static BackwardSettings of(const Arguments& args);
};

// Whether the activation's slope cannot be told from the result.
inline bool needs_preactivation(Activation activation) {
  return activation != Activation::kNone && activation != Activation::kRelu;
}

// The tensor from which _activation_backward finds the activation's slope.
inline const Tensor& slope_source(Activation activation, const TensorPair& results) {
  if (activation == Activation::kNone) return kAbsent;
  return needs_preactivation(activation) ? std::get<1>(results) : std::get<0>(results);
}

// Reverse mode. `grads` belong to the result and, if there is one, the pre-activation. They
// and the slope's source are let go before the products allocate, as separate nodes would do.
std::vector<Tensor> input_gradients(std::vector<Tensor> grads, SavedTensors saved,
                                    const BackwardSettings& settings,
                                    std::array<bool, kInputCount> wanted);

// Forward mode: gives the result and the pre-activation, if there is one, their tangents.
void set_tangents(const Arguments& args, const TensorPair& results);

}  // namespace cutlass_ext::ops
