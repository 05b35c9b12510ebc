// The operators on CUDA tensors: PyTorch's device, stream and memory around the runtime.
#include <ATen/Context.h>
#include <ATen/cuda/EmptyTensor.h>
#include <c10/cuda/CUDACachingAllocator.h>
#include <c10/cuda/CUDAGuard.h>

#include "ops/backend.h"
#include "ops/lowering.h"
#include "runtime/gemm.h"

namespace cutlass_ext::ops {
namespace {

// Makes a device current and holds the scratch memory until the launches are enqueued.
class LaunchScope {
 public:
  explicit LaunchScope(at::Device device)
      : guard_(device),
        context_{.device = device.index(),
                 .stream = c10::cuda::getCurrentCUDAStream(device.index()),
                 .reserved_sms = at::globalContext()._SMCarveout_EXPERIMENTAL().value_or(0),
                 .allocate_scratch = [this](size_t bytes) { return allocate(bytes); }} {}

  const runtime::Context& context() const { return context_; }

 private:
  void* allocate(size_t bytes) {
    scratch_.clear();  // First, so that the next problem of a loop reuses the block.
    scratch_ = c10::cuda::CUDACachingAllocator::get()->allocate(bytes);
    return scratch_.get();
  }

  c10::cuda::CUDAGuard guard_;
  c10::DataPtr scratch_;
  runtime::Context context_;
};

struct CudaBackend {
  static Tensor empty(c10::SymIntArrayRef sizes, at::ScalarType dtype, at::Device device) {
    return at::detail::empty_cuda(c10::asIntArrayRefUnchecked(sizes), dtype, device, std::nullopt);
  }

  static void run(const Call& call, std::optional<int> candidate = {}) {
    const Lowering lowering(call);
    LaunchScope scope(call.out.device());
    for (int64_t index = 0; index < lowering.problem_count(); ++index) {
      runtime::gemm(lowering.problem(index), scope.context(), candidate);
    }
  }
};

std::string explain_on_cuda(CUTLASS_EXT_GEMM_PARAMETERS, OptionalDType out_dtype,
                            const OptionalTensor& out) {
  const Lowering lowering(
      call_to_explain<CudaBackend>(gemm_arguments(CUTLASS_EXT_GEMM_ARGUMENTS), out_dtype, out));
  if (lowering.problem_count() == 0) return R"({"kernel": null})";
  return runtime::describe_plan(lowering.problem(0), LaunchScope(a.device()).context());
}

std::vector<std::string> plans(const Tensor& out, CUTLASS_EXT_GEMM_PARAMETERS) {
  const Lowering lowering(call_into(out, gemm_arguments(CUTLASS_EXT_GEMM_ARGUMENTS)));
  if (lowering.problem_count() == 0) return {};
  return runtime::describe_candidates(lowering.problem(0), LaunchScope(a.device()).context());
}

void gemm_with_plan(const Tensor& out, CUTLASS_EXT_GEMM_PARAMETERS, int64_t candidate) {
  CudaBackend::run(call_into(out, gemm_arguments(CUTLASS_EXT_GEMM_ARGUMENTS)),
                   c10::checked_convert<int>(candidate, "candidate"));
}

std::vector<std::string> kernel_names() {
  return runtime::kernel_names(c10::cuda::current_device());
}

}  // namespace

TORCH_LIBRARY_IMPL(cutlass_ext, CUDA, library) {
  Kernels<CudaBackend>::add_to(library);
  library.impl("_explain", TORCH_FN(explain_on_cuda));
  library.impl("_plans", TORCH_FN(plans));
  library.impl("_gemm_with_plan", TORCH_FN(gemm_with_plan));
}

// Without a tensor argument there is no device to dispatch on.
TORCH_LIBRARY_IMPL(cutlass_ext, CompositeExplicitAutograd, library) {
  library.impl("_kernel_names", TORCH_FN(kernel_names));
}

}  // namespace cutlass_ext::ops
