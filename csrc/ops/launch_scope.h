// PyTorch's device, stream and memory, as the runtime wants them.
#pragma once

#include <ATen/Context.h>
#include <ATen/core/Tensor.h>
#include <ATen/cuda/EmptyTensor.h>
#include <c10/cuda/CUDACachingAllocator.h>
#include <c10/cuda/CUDAGuard.h>

#include "runtime/gemm.h"

namespace cutlass_ext::ops {

struct CudaMemory {
  static at::Tensor empty(c10::SymIntArrayRef sizes, at::ScalarType dtype, at::Device device) {
    return at::detail::empty_cuda(c10::asIntArrayRefUnchecked(sizes), dtype, device, std::nullopt);
  }
};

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

}  // namespace cutlass_ext::ops
