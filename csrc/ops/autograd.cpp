// The operators' Autograd kernels: they decide whether a call is differentiated, and how it runs.
#include <ATen/SavedTensorHooks.h>
#include <torch/library.h>

#include "ops/activate.h"
#include "ops/backward_node.h"
#include "ops/checks.h"
#include "ops/derivatives.h"
#include "ops/operators.h"

namespace cutlass_ext::ops {
namespace {

// Throws if a derivative is asked for that cannot be given.
bool needs_derivatives(const Arguments& args, OptionalDType out_dtype) {
  bool needed = false;
  for (const auto& [name, tensor] : args.tensors()) {
    if (!is_differentiated(tensor)) continue;
    needed = true;
    TORCH_CHECK(!std::string_view(name).starts_with("scale"), "cutlass_ext: ", name,
                " requires a gradient, but scales are not differentiable; detach it");
    TORCH_CHECK(tensor.element_size() >= 2, "cutlass_ext: ", name, " requires a gradient, but ",
                dtype_name(tensor.scalar_type()),
                " is not differentiable; detach it or use a float of 16 bits or more");
    TORCH_CHECK(out_dtype != at::kChar, "cutlass_ext: ", name,
                " requires a gradient, but an int8 result is not differentiable; detach it or "
                "choose a floating out_dtype");
  }
  return needed;
}

// For an operator that returns the pre-activation too.
template <class WithPreactivation, class... Parameters>
TensorPair differentiate_pair(c10::DispatchKeySet keys, const Arguments& args,
                              OptionalDType out_dtype, const Parameters&... arguments) {
  const bool needed = needs_derivatives(args, out_dtype);
  TensorPair results = below_autograd<WithPreactivation>(keys, arguments...);
  if (needed) record_derivatives(args, results);
  return results;
}

template <class Op, class WithPreactivation, class... Parameters>
Tensor differentiate(c10::DispatchKeySet keys, const Arguments& args, OptionalDType out_dtype,
                     const Parameters&... arguments) {
  if (!needs_derivatives(args, out_dtype)) return below_autograd<Op>(keys, arguments...);
  TensorPair results = needs_preactivation(args.activation)
                           ? below_autograd<WithPreactivation>(keys, arguments...)
                           : TensorPair(below_autograd<Op>(keys, arguments...), kAbsent);
  record_derivatives(args, results);
  return std::get<0>(std::move(results));
}

Tensor gemm(c10::DispatchKeySet keys, CUTLASS_EXT_GEMM_PARAMETERS, OptionalDType out_dtype) {
  return differentiate<Gemm, GemmWithPreactivation>(
      keys, gemm_arguments(CUTLASS_EXT_GEMM_ARGUMENTS), out_dtype, CUTLASS_EXT_GEMM_ARGUMENTS,
      out_dtype);
}

// Whether backward could gate the weight's product with a mask of the ReLU. Under hooks, as in
// checkpointing, a second run must save the same tensors, whatever else has changed by then.
bool may_mask(const Arguments& args) {
  const auto is_operand = [&](const Tensor& tensor) {
    return is_plain(tensor) && tensor.is_contiguous() && tensor.numel() > 0 &&
           tensor.scalar_type() == args.a.scalar_type();
  };
  return args.activation == Activation::kRelu && needs_gradient(args.b) &&
         args.a.element_size() == 2 && args.a.dim() >= 2 && args.b.dim() == 2 &&
         is_operand(args.a) && is_operand(args.b) &&
         (!args.bias.defined() || is_plain(args.bias)) && !at::SavedTensorDefaultHooks::get_hooks();
}

Tensor linear(c10::DispatchKeySet keys, CUTLASS_EXT_LINEAR_PARAMETERS) {
  const Arguments args = linear_arguments(CUTLASS_EXT_LINEAR_ARGUMENTS);
  if (!may_mask(args) || !needs_derivatives(args, {})) {
    return differentiate<Linear, LinearWithPreactivation>(keys, args, {},
                                                          CUTLASS_EXT_LINEAR_ARGUMENTS);
  }
  const auto [result, mask] =
      below_autograd<LinearWithMask>(keys, input, weight, bias, std::optional<int64_t>());
  record_derivatives(args, {result, kAbsent}, mask);
  return result;
}

Tensor quantized_linear(c10::DispatchKeySet keys, CUTLASS_EXT_QUANTIZED_PARAMETERS) {
  const Arguments args = quantized_arguments(input, weight, scale, bias, activation);
  const bool needed = needs_derivatives(args, {});
  if (needed && needs_preactivation(args.activation))
    return activate(quantized_linear(keys, input, weight, scale, bias, scheme, "none"),
                    args.activation);
  Tensor result = below_autograd<QuantizedLinear>(keys, CUTLASS_EXT_QUANTIZED_ARGUMENTS);
  if (needed) record_derivatives(args, {result, kAbsent});
  return result;
}

// These two are differentiated again by the outer levels of nested torch.func transforms.

TensorPair gemm_with_preactivation(c10::DispatchKeySet keys, CUTLASS_EXT_GEMM_PARAMETERS,
                                   OptionalDType out_dtype) {
  return differentiate_pair<GemmWithPreactivation>(keys, gemm_arguments(CUTLASS_EXT_GEMM_ARGUMENTS),
                                                   out_dtype, CUTLASS_EXT_GEMM_ARGUMENTS,
                                                   out_dtype);
}

TensorPair linear_with_preactivation(c10::DispatchKeySet keys, CUTLASS_EXT_LINEAR_PARAMETERS) {
  return differentiate_pair<LinearWithPreactivation>(
      keys, linear_arguments(CUTLASS_EXT_LINEAR_ARGUMENTS), {}, CUTLASS_EXT_LINEAR_ARGUMENTS);
}

}  // namespace

TORCH_LIBRARY_IMPL(cutlass_ext, Autograd, library) {
  library.impl("gemm", TORCH_FN(gemm));
  library.impl("linear", TORCH_FN(linear));
  library.impl("quantized_linear", TORCH_FN(quantized_linear));
  library.impl("_gemm_with_preactivation", TORCH_FN(gemm_with_preactivation));
  library.impl("_linear_with_preactivation", TORCH_FN(linear_with_preactivation));
}

}  // namespace cutlass_ext::ops
