// The rules of quantised layers, and their kernels for CPU and Meta tensors.
#include "ops/quantized.h"

#include <ATen/ops/stack.h>
#include <torch/library.h>

#include "ops/operators.h"

namespace cutlass_ext::ops {
namespace {

constexpr std::array<Scheme, 4> kSchemes{{{"w8a16", at::kChar, false},
                                          {"w4a16", at::kByte, false},
                                          {"w8a8", at::kChar, true},
                                          {"fp8", at::kFloat8_e4m3fn, true}}};

void check_float(const char* name, at::ScalarType dtype) {
  TORCH_CHECK(dtype == at::kHalf || dtype == at::kBFloat16 || dtype == at::kFloat,
              "cutlass_ext: ", name, " has dtype ", dtype_name(dtype),
              ", expected float16, bfloat16 or float32");
}

void check_scale_dtype(const Tensor& weight, const Tensor& scale) {
  const at::ScalarType expected = has_groups(weight) ? at::kBFloat16 : at::kFloat;
  TORCH_CHECK(scale.scalar_type() == expected, "cutlass_ext: scale has dtype ",
              dtype_name(scale.scalar_type()), ", expected ", dtype_name(expected),
              " for a weight of ", dtype_name(weight.scalar_type()));
}

// Gives the rounded rows and their scales, with the arithmetic of the CUDA kernel.
TensorPair round_rows(const Tensor& input, at::ScalarType dtype) {
  const Tensor values = input.to(at::kFloat);
  const Tensor largest = values.size(-1) == 0 ? values.sum(-1, true) : values.abs().amax(-1, true);
  const Tensor scales =
      largest.div(dtype == at::kChar ? 127 : 448).clamp_min_(std::numeric_limits<float>::min());
  const Tensor scaled = values.mul(scales.reciprocal());
  return {(dtype == at::kChar ? scaled.nan_to_num().round_() : scaled).to(dtype), scales};
}

Tensor new_result(const Arguments& args) {
  return args.a.new_empty_symint(check_quantized_shapes(args).result);
}

Tensor linear_on_cpu(CUTLASS_EXT_QUANTIZED_PARAMETERS) {
  const Arguments args = quantized_arguments(input, weight, scale, bias, activation);
  const Scheme& rules = check_scheme(scheme, args);
  Tensor out = new_result(args);
  const auto multiply = [&](const Tensor& a, const Tensor& b, const OptionalTensor& scale_a,
                            const OptionalTensor& scale_b) {
    GemmInto::handle().call(out, a, b.t(), {}, bias, scale_a, scale_b, kOne, kOne, activation);
  };
  const Tensor a = rules.operand_of(input);
  if (rules.rounds_rows) {
    const auto [rows, row_scales] = round_rows(a, rules.weight_dtype);
    multiply(rows, weight, row_scales, scale);
  } else if (has_groups(weight)) {
    multiply(a, dequantize_through_aten(weight, scale, a.size(-1), a.scalar_type()), {}, {});
  } else {
    multiply(a, weight, {}, scale);
  }
  return out;
}

Tensor linear_on_meta(CUTLASS_EXT_QUANTIZED_PARAMETERS) {
  const Arguments args = quantized_arguments(input, weight, scale, bias, activation);
  check_scheme(scheme, args);
  return new_result(args);
}

Tensor dequantize_on_meta(const Tensor& weight, const Tensor& scale, int64_t in_features,
                          at::ScalarType dtype) {
  check_dequantize(weight, scale, in_features, dtype);
  return weight.new_empty_symint({weight.sym_size(0), in_features}, dtype);
}

}  // namespace

const Scheme& check_scheme(std::string_view name, const Arguments& args) {
  const auto* scheme = std::ranges::find(kSchemes, name, &Scheme::name);
  TORCH_CHECK(scheme != kSchemes.end(), "cutlass_ext: scheme is '", name,
              "', expected one of w8a16, w4a16, w8a8, fp8");
  const at::ScalarType dtype = args.a.scalar_type();
  check_float("input", dtype);
  TORCH_CHECK(args.b.scalar_type() == scheme->weight_dtype, "cutlass_ext: weight has dtype ",
              dtype_name(args.b.scalar_type()), ", expected ", dtype_name(scheme->weight_dtype),
              " for ", name);
  check_scale_dtype(args.b, args.scale_b);
  TORCH_CHECK(!args.bias.defined() || args.bias.scalar_type() == dtype ||
                  args.bias.scalar_type() == at::kFloat,
              "cutlass_ext: bias has dtype ", dtype_name(args.bias.scalar_type()),
              ", expected float32 or input's, ", dtype_name(dtype));
  return *scheme;
}

void check_dequantize(const Tensor& weight, const Tensor& scale, int64_t in_features,
                      at::ScalarType dtype) {
  check_float("the result", dtype);
  TORCH_CHECK(std::ranges::count(kSchemes, weight.scalar_type(), &Scheme::weight_dtype) > 0,
              "cutlass_ext: weight has dtype ", dtype_name(weight.scalar_type()),
              ", expected int8, uint8 or float8_e4m3fn");
  check_scale_dtype(weight, scale);
  check_quantized_weight(weight, scale, in_features);
}

Tensor dequantize_through_aten(const Tensor& weight, const Tensor& scale, int64_t in_features,
                               at::ScalarType dtype) {
  check_dequantize(weight, scale, in_features, dtype);
  if (!has_groups(weight))
    return weight.to(at::kFloat).mul_(scale.unsqueeze(1)).to(dtype).contiguous();
  const Tensor groups = scale.transpose(0, 1).to(at::kFloat);  // [N, groups, 2]
  return at::stack({weight.bitwise_and(0xF), weight.bitwise_right_shift(4)}, -1)
      .to(at::kFloat)
      .reshape({groups.size(0), groups.size(1), kGroupDepth})
      .sub_(groups.narrow(2, 1, 1))
      .mul_(groups.narrow(2, 0, 1))
      .flatten(1)
      .narrow(1, 0, in_features)
      .to(dtype)
      .contiguous();
}

TORCH_LIBRARY_IMPL(cutlass_ext, CPU, library) {
  library.impl("quantized_linear", TORCH_FN(linear_on_cpu));
  library.impl("_dequantize", TORCH_FN(dequantize_through_aten));
}

TORCH_LIBRARY_IMPL(cutlass_ext, Meta, library) {
  library.impl("quantized_linear", TORCH_FN(linear_on_meta));
  library.impl("_dequantize", TORCH_FN(dequantize_on_meta));
}

}  // namespace cutlass_ext::ops
