// Refuses sparse and nested tensors by name. The dispatcher would only report a missing kernel.
#include <torch/library.h>

namespace cutlass_ext::ops {
namespace {

void refuse_layout(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  const auto& parameters = op.schema().arguments();
  auto value = stack->end() - std::ssize(parameters);
  for (const c10::Argument& parameter : parameters) {
    if (value->isTensor()) {
      const at::Tensor& tensor = value->toTensor();
      TORCH_CHECK(!tensor.is_nested(), "cutlass_ext: ", parameter.name(),
                  " is nested, expected a dense tensor");
      TORCH_CHECK(tensor.layout() == at::kStrided, "cutlass_ext: ", parameter.name(),
                  " has layout ", tensor.layout(), ", expected a dense (strided) tensor");
    }
    ++value;
  }
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(cutlass_ext, library) {
  using enum c10::DispatchKey;
  for (const char* name :
       {"gemm", "gemm_into", "linear", "gemm_int4", "gemm_binary", "quantized_linear",
        "_gemm_with_preactivation", "_linear_with_preactivation"}) {
    for (const c10::DispatchKey key : {SparseCPU, SparseCUDA, SparseCsrCPU, SparseCsrCUDA,
                                       MkldnnCPU, NestedTensorCPU, NestedTensorCUDA}) {
      library.impl(name, key, torch::CppFunction::makeFromBoxedFunction<refuse_layout>());
    }
  }
}

}  // namespace cutlass_ext::ops
