// Handles for calling the operators through the dispatcher.
#pragma once

#include <ATen/TensorSubclassLikeUtils.h>
#include <ATen/core/LegacyTypeDispatch.h>
#include <ATen/core/dispatch/Dispatcher.h>

#include "ops/arguments.h"

namespace cutlass_ext::ops {

template <size_t kLength>
struct OperatorName {
  constexpr OperatorName(const char (&name)[kLength]) { std::copy_n(name, kLength, text); }
  char text[kLength];
};

template <OperatorName kName, class Signature>
struct Operator {
  static const c10::TypedOperatorHandle<Signature>& handle() {
    static const auto found =
        c10::Dispatcher::singleton().findSchemaOrThrow(kName.text, "").template typed<Signature>();
    return found;
  }
};

using Gemm = Operator<"cutlass_ext::gemm", Tensor(CUTLASS_EXT_GEMM_PARAMETERS, OptionalDType)>;
using GemmInto =
    Operator<"cutlass_ext::gemm_into", void(const Tensor&, CUTLASS_EXT_GEMM_PARAMETERS)>;
using GemmWithPlan = Operator<"cutlass_ext::_gemm_with_plan",
                              void(const Tensor&, CUTLASS_EXT_GEMM_PARAMETERS, int64_t)>;
using Linear = Operator<"cutlass_ext::linear", Tensor(CUTLASS_EXT_LINEAR_PARAMETERS)>;
using GemmWithPreactivation = Operator<"cutlass_ext::_gemm_with_preactivation",
                                       TensorPair(CUTLASS_EXT_GEMM_PARAMETERS, OptionalDType)>;
using LinearWithPreactivation =
    Operator<"cutlass_ext::_linear_with_preactivation", TensorPair(CUTLASS_EXT_LINEAR_PARAMETERS)>;
using ActivationBackward =
    Operator<"cutlass_ext::_activation_backward",
             TensorPair(const Tensor&, const OptionalTensor&, std::string_view, OptionalDType)>;
using LinearWithMask = Operator<"cutlass_ext::_linear_with_mask",
                                TensorPair(const Tensor&, const Tensor&, const OptionalTensor&,
                                           std::optional<int64_t>)>;
using GatedGemm =
    Operator<"cutlass_ext::_gated_gemm",
             std::tuple<Tensor, Tensor, Tensor>(const Tensor&, const Tensor&, const Tensor&, bool,
                                                OptionalDType, std::optional<int64_t>)>;
using QuantizedLinear =
    Operator<"cutlass_ext::quantized_linear", Tensor(CUTLASS_EXT_QUANTIZED_PARAMETERS)>;
using Dequantize = Operator<"cutlass_ext::_dequantize",
                            Tensor(const Tensor&, const Tensor&, int64_t, at::ScalarType)>;
using Explain =
    Operator<"cutlass_ext::_explain",
             std::string(CUTLASS_EXT_GEMM_PARAMETERS, OptionalDType, const OptionalTensor&)>;

// Passes a call on from its Autograd kernel.
template <class Op, class... Parameters>
auto below_autograd(c10::DispatchKeySet keys, const Parameters&... arguments) {
  const at::AutoDispatchBelowADInplaceOrView guard;
  return Op::handle().redispatch(keys & c10::after_ADInplaceOrView_keyset, arguments...);
}

inline OptionalTensor if_defined(const Tensor& tensor) {
  return tensor.defined() ? OptionalTensor(tensor) : std::nullopt;
}

inline bool has_tangent(const Tensor& tensor) {
  return tensor.defined() && tensor._fw_grad(/*level=*/0).defined();
}

inline bool needs_gradient(const Tensor& tensor) {
  return tensor.defined() && tensor.requires_grad() && at::GradMode::is_enabled();
}

// Whether the tensor is just its memory on a GPU: nothing traces, batches or reinterprets its uses.
inline bool is_plain(const Tensor& tensor) {
  return tensor.defined() && tensor.is_cuda() && !at::isTensorSubclassLike(tensor) &&
         !tensor.is_neg() && !tensor._is_zerotensor() && !has_tangent(tensor);
}

// In either mode of automatic differentiation.
inline bool is_differentiated(const Tensor& tensor) {
  return needs_gradient(tensor) || has_tangent(tensor);
}

}  // namespace cutlass_ext::ops
