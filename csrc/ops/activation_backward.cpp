// The epilogue's share of backward, as one operator:
//
//   _activation_backward(grad, saved, activation, bias_dtype) -> (grad_preactivation, grad_bias)
//
// `grad` is [..., N]. `saved` has its shape and dtype: the result for relu, absent for none, and
// otherwise the pre-activation. Both results are contiguous. A result that is not needed has shape
// [0]: the first without an activation, where it would be `grad`, the second without `bias_dtype`.
#include "ops/activation_backward.h"

#include <ATen/ops/gelu_backward.h>
#include <ATen/ops/real.h>
#include <ATen/ops/silu_backward.h>
#include <ATen/ops/threshold_backward.h>
#include <torch/library.h>

#include <numeric>

#include "ops/operators.h"

namespace cutlass_ext::ops {
namespace {

// at::silu_backward has no derivative of its own.
Tensor differentiable_silu_backward(const Tensor& grad, const Tensor& input) {
  const Tensor sigmoid = input.sigmoid();
  return grad.mul(sigmoid).mul(input.sub(input.mul(sigmoid)).add(1));
}

template <bool kDifferentiable>
Tensor times_activation_slope(const Tensor& grad, const Tensor& saved, Activation activation) {
  switch (activation) {
    case Activation::kRelu:
      return at::threshold_backward(grad, saved, 0);
    case Activation::kGelu:
      return at::gelu_backward(grad, saved);
    case Activation::kGeluTanh:
      return at::gelu_backward(grad, saved, "tanh");
    case Activation::kSilu:
      return kDifferentiable ? differentiable_silu_backward(grad, saved)
                             : at::silu_backward(grad, saved);
    default:
      return grad;
  }
}

Tensor column_sums(Tensor values, at::ScalarType dtype) {
  if (values.is_complex() && !at::isComplexType(dtype)) values = at::real(values);
  // An empty list of dimensions would mean all of them.
  if (values.dim() == 1) values = values.unsqueeze(0);
  at::DimVector leading(values.dim() - 1);
  std::iota(leading.begin(), leading.end(), 0);
  // at::sum casts its input to `dtype`, which must not round it.
  return values.sum(leading, false, at::promoteTypes(values.scalar_type(), dtype)).to(dtype);
}

template <bool kDifferentiable>
TensorPair activation_backward(const Tensor& grad, const OptionalTensor& saved,
                               std::string_view activation_name, OptionalDType bias_dtype) {
  const Activation activation = parse_activation(activation_name);
  const Tensor through =
      times_activation_slope<kDifferentiable>(grad, or_absent(saved), activation);
  return {activation == Activation::kNone ? grad.new_empty({0}) : through.contiguous(),
          bias_dtype ? column_sums(through, *bias_dtype) : grad.new_empty({0})};
}

// For higher derivatives autograd records the ATen operators themselves.
TensorPair activation_backward_autograd(c10::DispatchKeySet keys, const Tensor& grad,
                                        const OptionalTensor& saved, std::string_view activation,
                                        OptionalDType bias_dtype) {
  if (is_differentiated(grad) || is_differentiated(or_absent(saved))) {
    return activation_backward<true>(grad, saved, activation, bias_dtype);
  }
  return below_autograd<ActivationBackward>(keys, grad, saved, activation, bias_dtype);
}

}  // namespace

TensorPair activation_backward_through_aten(const Tensor& grad, const OptionalTensor& saved,
                                            std::string_view activation, OptionalDType bias_dtype) {
  return activation_backward<false>(grad, saved, activation, bias_dtype);
}

TORCH_LIBRARY_IMPL(cutlass_ext, CompositeExplicitAutograd, library) {
  library.impl("_activation_backward", TORCH_FN(activation_backward_through_aten));
}

TORCH_LIBRARY_IMPL(cutlass_ext, Autograd, library) {
  library.impl("_activation_backward", TORCH_FN(activation_backward_autograd));
}

}  // namespace cutlass_ext::ops
