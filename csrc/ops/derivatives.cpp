#include "ops/derivatives.h"

#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/pow.h>

#include "ops/matrix_form.h"
#include "ops/operators.h"

namespace cutlass_ext::ops {
namespace {

Tensor product(const Tensor& left, const Tensor& right, const at::Scalar& alpha) {
  return Gemm::handle().call(left, right, {}, {}, {}, {}, alpha, kOne, "none", std::nullopt);
}

// These two avoid mT and flatten, which the batching behind `is_grads_batched` does not know.

Tensor transposed(const Tensor& matrices) { return matrices.transpose(-2, -1); }

// Broadcasts to as many dimensions as `order` has, permutes, and merges `count` from `first` on.
Tensor merge_dimensions(Tensor tensor, at::IntArrayRef order, int64_t first, int64_t count) {
  while (tensor.dim() < std::ssize(order)) tensor = tensor.unsqueeze(0);
  tensor = tensor.permute(order);
  c10::SymDimVector sizes(tensor.sym_sizes());
  for (int64_t d = first + 1; d < first + count; ++d) sizes[first] *= sizes[d];
  sizes.erase(sizes.begin() + first + 1, sizes.begin() + first + count);
  return tensor.reshape_symint(sizes);
}

// alpha * left @ right, summed over the batches that shared `operand`. Those batches join the
// inner dimension, so the sum stays in the accumulator and no product per batch is stored.
Tensor product_over_shared_batches(const Tensor& left, const Tensor& right, const at::Scalar& alpha,
                                   const OperandLayout& operand) {
  const int64_t batches = std::max(left.dim(), right.dim()) - 2;
  const int64_t own_batches = std::max<int64_t>(operand.dimensions - 2, 0);
  const auto is_unit = [&](int64_t own) { return (operand.unit_batches >> own & 1) != 0; };
  at::DimVector kept, shared;
  for (int64_t d = 0; d < batches; ++d) {
    const int64_t own = d - (batches - own_batches);
    (own < 0 || is_unit(own) ? shared : kept).push_back(d);
  }
  if (shared.empty()) return product(left, right, alpha);

  const int64_t rows = batches, columns = batches + 1;
  at::DimVector left_order = kept, right_order = kept;
  left_order.push_back(rows);  // [kept..., rows, shared..., columns]
  left_order.append(shared);
  left_order.push_back(columns);
  right_order.append(shared);  // [kept..., shared..., rows, columns]
  right_order.append({rows, columns});
  const int64_t first = std::ssize(kept);
  const int64_t merged = std::ssize(shared) + 1;
  Tensor result = product(merge_dimensions(left, left_order, first + 1, merged),
                          merge_dimensions(right, right_order, first, merged), alpha);
  for (int64_t own = 0; own < own_batches; ++own) {
    if (is_unit(own)) result = result.unsqueeze(own);
  }
  return result;
}

// Each operand's gradient is laid out as the operand is, or autograd would copy it into `.grad`.

Tensor gradient_of_a(const Tensor& grad, const Tensor& b, const BackwardSettings& settings) {
  const at::Scalar alpha = settings.alpha.conj();
  const Tensor adjoint = settings.b_is_transposed ? b.conj() : transposed(b).conj();  // [..., N, K]
  // An int8 weight can only be the right operand of a floating one.
  if (settings.a.column_major && b.scalar_type() != at::kChar) {
    return transposed(
        product_over_shared_batches(transposed(adjoint), transposed(grad), alpha, settings.a));
  }
  return product_over_shared_batches(grad, adjoint, alpha, settings.a);
}

Tensor gradient_of_b(const Tensor& grad, const Tensor& a, const BackwardSettings& settings) {
  const at::Scalar alpha = settings.alpha.conj();
  const bool k_is_contiguous = settings.b.column_major != settings.b_is_transposed;
  const Tensor result =
      k_is_contiguous ? product_over_shared_batches(transposed(grad), a.conj(), alpha, settings.b)
                      : product_over_shared_batches(transposed(a).conj(), grad, alpha, settings.b);
  return settings.b.column_major ? transposed(result) : result;
}

// Gives the gradients of the pre-activation, as [..., M, N], and of the bias.
TensorPair epilogue_gradients(at::TensorList grads, const Tensor& slope, MatrixForm form,
                              Activation activation, OptionalDType bias_dtype) {
  Tensor grad = grads[0].defined() ? form.of_result(grads[0]) : kAbsent;
  OptionalTensor saved = slope.defined() ? OptionalTensor(form.of_result(slope)) : std::nullopt;
  // Only a second derivative sends a gradient to the pre-activation itself.
  if (grads.size() > 1 && grads[1].defined()) {
    const Tensor direct = form.of_result(grads[1]);
    grad =
        grad.defined()
            ? direct.add(std::get<0>(epilogue_gradients({grads[0]}, slope, form, activation, {})))
            : direct;
    activation = Activation::kNone;
    saved.reset();
  }
  if (!grad.defined() || (activation == Activation::kNone && !bias_dtype)) return {grad, kAbsent};
  const auto [through, grad_bias] =
      ActivationBackward::handle().call(grad, saved, name_of(activation), bias_dtype);
  return {activation == Activation::kNone ? grad : through, bias_dtype ? grad_bias : kAbsent};
}

// Positive where the gradient passes, in the shape and dtype of `grad`.
Tensor unpacked_mask(const Tensor& mask, const Tensor& grad) {
  const c10::SymInt down = mask.sym_size(0), across = mask.sym_size(1), columns = grad.sym_size(-1);
  const Tensor bits = at::pow(2, at::arange(8, mask.options()));
  return mask.unsqueeze(-1)
      .bitwise_and(bits)
      .view_symint({down, across, 4, 4, 8, 2, 4, 2})
      .permute({0, 2, 7, 3, 5, 1, 6, 4})
      .reshape_symint({down * ReluMask::kBlockRows, across * ReluMask::kBlockColumns})
      .narrow_symint(0, 0, grad.sym_numel() / columns)
      .narrow_symint(1, 0, columns)
      .to(grad.scalar_type())
      .reshape_symint(grad.sym_sizes());
}

// Gives the gradients of the pre-activation, the weight and the bias from one product.
Tensor gated_gradients(const Tensor& grad, const SavedTensors& saved,
                       const BackwardSettings& settings, std::array<bool, kInputCount> wanted,
                       std::vector<Tensor>& gradients) {
  const at::AutoDispatchBelowADInplaceOrView below_autograd;
  const auto [through, grad_weight, grad_bias] = GatedGemm::handle().call(
      grad, saved[kSavedMask], saved[kSavedA], wanted[kInputA],
      wanted[kInputBias] ? settings.bias_dtype : std::nullopt, std::nullopt);
  gradients[kInputB] = grad_weight;
  if (wanted[kInputBias]) gradients[kInputBias] = grad_bias;
  return through;
}

std::optional<int64_t> quantized_depth_of(const Arguments& args) {
  if (!args.quantized) return std::nullopt;
  return args.a.sym_size(-1).guard_int(__FILE__, __LINE__);
}

// A quantised layer is differentiated as a plain one, a slice of its input features at a time, so
// that the dequantised weight stays within the scratch limit.
Tensor gradient_of_quantized_input(const Tensor& grad, const Tensor& weight, const Tensor& scale,
                                   int64_t depth, const BackwardSettings& settings) {
  constexpr int64_t kSliceElements = int64_t{1} << 26;
  const int64_t rows = std::max<int64_t>(weight.sym_size(0).guard_int(__FILE__, __LINE__), 1);
  const int64_t width = std::max<int64_t>(kSliceElements / rows / kGroupDepth, 1) * kGroupDepth;
  const int per_byte = has_groups(weight) ? 2 : 1;
  std::vector<Tensor> slices;
  for (int64_t first = 0; first < std::max<int64_t>(depth, 1); first += width) {
    const int64_t end = first + width;
    const Tensor values = Dequantize::handle().call(
        weight.slice(1, first / per_byte, end / per_byte),
        has_groups(weight) ? scale.slice(0, first / kGroupDepth, end / kGroupDepth) : scale,
        std::min(end, depth) - first, settings.operand_dtype);
    slices.push_back(gradient_of_a(grad, values, settings));
  }
  return slices.size() == 1 ? slices.front() : at::cat(slices, -1);
}

Tensor tangent_of(const Tensor& tensor) {
  return tensor._fw_grad(/*level=*/0).to(tensor.scalar_type());
}

Tensor primal_of(const Tensor& tensor) {
  return has_tangent(tensor) ? tensor._fw_primal(/*level=*/0) : tensor;
}

}  // namespace

OperandLayout OperandLayout::of(const Tensor& operand) {
  OperandLayout layout{.dimensions = operand.dim()};
  for (int64_t d = 0; d < operand.dim() - 2; ++d) {
    if (is_one(operand.sym_size(d))) layout.unit_batches |= uint64_t{1} << d;
  }
  layout.column_major =
      operand.dim() >= 2 && is_one(operand.sym_stride(-2)) && !is_one(operand.sym_stride(-1));
  return layout;
}

BackwardSettings BackwardSettings::of(const Arguments& args) {
  return {.a = OperandLayout::of(args.a),
          .b = OperandLayout::of(args.b),
          .b_is_transposed = args.b_is_transposed(),
          .operand_dtype = args.a.scalar_type(),
          .bias_dtype = args.bias.defined() ? OptionalDType(args.bias.scalar_type()) : std::nullopt,
          .alpha = args.alpha,
          .beta = args.beta,
          .activation = args.activation,
          .quantized_depth = quantized_depth_of(args)};
}

std::vector<Tensor> input_gradients(std::vector<Tensor> grads, SavedTensors saved,
                                    const BackwardSettings& settings,
                                    std::array<bool, kInputCount> wanted) {
  // Backward keeps forward's precision even when it is started inside an autocast region.
  const c10::impl::ExcludeDispatchKeyGuard no_autocast(c10::autocast_dispatch_keyset);
  const MatrixForm form{settings.a.dimensions == 1, settings.b.dimensions == 1};
  std::vector<Tensor> gradients(kInputCount);
  Tensor grad;
  const bool is_masked = saved[kSavedMask].defined() && grads[0].defined();
  if (is_masked && wanted[kInputB] && !at::GradMode::is_enabled() && is_plain(grads[0]) &&
      is_plain(saved[kSavedA]) && is_plain(saved[kSavedMask])) {
    grad = gated_gradients(grads[0], saved, settings, wanted, gradients);
    wanted[kInputB] = false;
  } else {
    if (is_masked) saved[kSavedSlope] = unpacked_mask(saved[kSavedMask], grads[0]);
    std::tie(grad, gradients[kInputBias]) =
        epilogue_gradients(grads, saved[kSavedSlope], form, settings.activation,
                           wanted[kInputBias] ? settings.bias_dtype : std::nullopt);
  }
  if (!grad.defined()) return gradients;
  grads.clear();
  saved[kSavedSlope].reset();
  saved[kSavedMask].reset();

  // The engine sums a gradient over the dimensions of `c` that were broadcast.
  if (wanted[kInputC]) {
    gradients[kInputC] =
        form.to_result(equals(settings.beta, 1) ? grad : grad.mul(settings.beta.conj()));
  }
  if (!wanted[kInputA] && !wanted[kInputB]) return gradients;

  if (const std::optional<int64_t> depth = settings.quantized_depth) {
    const Tensor result =
        gradient_of_quantized_input(grad, saved[kSavedB], saved[kSavedScaleB], *depth, settings);
    gradients[kInputA] = form.a_is_vector ? result.squeeze(0) : result;
    return gradients;
  }

  // A scale can lie along the inner dimension here, so it multiplies the gradient beforehand. That
  // may leave the range of a 16-bit type, so scaled products are differentiated in float32.
  const bool scaled = saved[kSavedScaleA].defined() || saved[kSavedScaleB].defined();
  const at::ScalarType dtype =
      scaled ? at::promoteTypes(settings.operand_dtype, at::kFloat) : settings.operand_dtype;
  grad = times_scale(times_scale(grad.to(dtype), saved[kSavedScaleA]), saved[kSavedScaleB]);
  const auto widened = [&](const Tensor& operand) { return scaled ? operand.to(dtype) : operand; };
  if (wanted[kInputA]) {
    const Tensor result = gradient_of_a(grad, form.of_b(widened(saved[kSavedB])), settings);
    gradients[kInputA] = form.a_is_vector ? result.squeeze(0) : result;
  }
  if (wanted[kInputB]) {
    const Tensor result = gradient_of_b(grad, form.of_a(widened(saved[kSavedA])), settings);
    gradients[kInputB] = form.b_is_vector ? result.squeeze(1) : result;
  }
  return gradients;
}

void set_tangents(const Arguments& args, const TensorPair& results) {
  const auto& [result, preactivation] = results;
  const at::ScalarType dtype = result.scalar_type();
  const MatrixForm form = MatrixForm::of(args);

  Tensor tangent = result.new_zeros_symint(result.sym_sizes());
  const auto add_product = [&](const Tensor& a, Tensor b) {
    Tensor scale_b = args.scale_b;
    if (const std::optional<int64_t> depth = quantized_depth_of(args))
      b = Dequantize::handle().call(b, std::exchange(scale_b, {}), *depth, dtype);
    tangent = Gemm::handle().call(a, args.b_is_transposed() ? b.t() : b, tangent, {},
                                  if_defined(args.scale_a), if_defined(scale_b), args.alpha, kOne,
                                  "none", dtype);
  };
  if (has_tangent(args.a)) add_product(tangent_of(args.a), primal_of(args.b));
  if (has_tangent(args.b)) add_product(primal_of(args.a), tangent_of(args.b));
  if (has_tangent(args.c) && !equals(args.beta, 0)) {
    tangent = tangent.add(tangent_of(args.c).mul(args.beta));
  }
  if (has_tangent(args.bias)) {
    tangent = form.to_result(form.of_result(tangent).add(tangent_of(args.bias))).to(dtype);
  }

  // An activation multiplies tangents and gradients by the same slope.
  const Tensor activated = std::get<0>(epilogue_gradients(
      {tangent}, slope_source(args.activation, results), form, args.activation, std::nullopt));
  result._set_fw_grad(form.to_result(activated), /*level=*/0, /*is_inplace_op=*/false);
  if (preactivation.defined()) {
    preactivation._set_fw_grad(tangent, /*level=*/0, /*is_inplace_op=*/false);
  }
}

}  // namespace cutlass_ext::ops
