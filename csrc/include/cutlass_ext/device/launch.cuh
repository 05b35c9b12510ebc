// A kernel launch that reports its own error, and none that an earlier call left behind.
#pragma once

#include <cuda_runtime.h>

#include "cutlass_ext/device/status.h"

namespace cutlass_ext::device::detail {

template <class... Parameters>
Status launch(void (*kernel)(Parameters...), int blocks, int threads, int shared_bytes,
              cudaStream_t stream, const Parameters&... arguments) {
  const cudaLaunchConfig_t config{dim3(blocks), dim3(threads), static_cast<size_t>(shared_bytes),
                                  stream,       nullptr,       0};
  return Status::of(cudaLaunchKernelEx(&config, kernel, arguments...), "launch a kernel");
}

}  // namespace cutlass_ext::device::detail
