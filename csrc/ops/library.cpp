// The operators' schemas. Names with a leading underscore are internal.
#include <torch/library.h>

#include <string>

// Python reads this from the file, since loading it beside another PyTorch could crash.
extern "C" C10_EXPORT const char cutlass_ext_build_stamp[] =
    "cutlass_ext built for PyTorch " CUTLASS_EXT_TORCH_VERSION;

TORCH_LIBRARY(cutlass_ext, library) {
  const std::string gemm =
      "Tensor a, Tensor b, Tensor? c=None, Tensor? bias=None, Tensor? scale_a=None, "
      "Tensor? scale_b=None, *, Scalar alpha=1, Scalar beta=1, str activation=\"none\"";
  const std::string gemm_with_dtype = gemm + ", ScalarType? out_dtype=None";
  const std::string linear =
      "Tensor input, Tensor weight, Tensor? bias=None, *, str activation=\"none\"";
  // The kernels take any strides and the results' never depend on them, so Inductor may choose.
  const auto define = [&](const std::string& schema) {
    library.def(schema.c_str(), {at::Tag::pt2_compliant_tag, at::Tag::flexible_layout});
  };

  define("gemm(" + gemm_with_dtype + ") -> Tensor");
  define("gemm_into(Tensor(a!) out, " + gemm + ") -> ()");
  define("linear(" + linear + ") -> Tensor");
  define("gemm_int4(Tensor a, Tensor b) -> Tensor");
  define("gemm_binary(Tensor a, Tensor b, *, str op=\"xor\") -> Tensor");
  const std::string weights = "Tensor weight, Tensor scale";
  define("quantized_linear(Tensor input, " + weights +
         ", Tensor? bias=None, *, str scheme, str activation=\"none\") -> Tensor");

  // For autograd. The second result is the activation's argument, written by the same launch.
  define("_gemm_with_preactivation(" + gemm_with_dtype + ") -> (Tensor, Tensor)");
  define("_linear_with_preactivation(" + linear + ") -> (Tensor, Tensor)");
  define(
      "_activation_backward(Tensor grad, Tensor? saved, str activation, ScalarType? bias_dtype) "
      "-> (Tensor, Tensor)");
  define(
      "_linear_with_mask(Tensor input, Tensor weight, Tensor? bias, int? candidate=None) -> "
      "(Tensor, Tensor)");
  define("_dequantize(" + weights + ", int in_features, ScalarType dtype) -> Tensor");
  const std::string gated = "Tensor grad, Tensor mask, Tensor input";
  define("_gated_gemm(" + gated +
         ", bool keeps_through, ScalarType? bias_dtype, int? candidate=None) -> (Tensor, Tensor, "
         "Tensor)");

  // For inspection, tests and tuning. Plans are JSON objects; `candidate` indexes `_plans`.
  define("_explain(" + gemm_with_dtype + ", Tensor? out=None) -> str");
  define("_plans(Tensor out, " + gemm + ") -> str[]");
  define("_gemm_with_plan(Tensor(a!) out, " + gemm + ", int candidate) -> ()");
  define("_gated_plans(" + gated + ") -> str[]");
  define("_binary_with_plan(Tensor a, Tensor b, str op, int candidate) -> (str[], Tensor)");
  const std::string quantized =
      "Tensor input, " + weights + ", Tensor? bias, str scheme, str activation";
  define("_quantized_plans(" + quantized + ") -> str[]");
  define("_quantized_with_plan(" + quantized + ", int? candidate) -> Tensor");
  define("_kernel_names() -> str[]");
  define("_architectures() -> int[]");
}
