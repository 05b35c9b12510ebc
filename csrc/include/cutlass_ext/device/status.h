// The outcome of a call, with a reason that a person can read.
#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>
#include <string>

namespace cutlass_ext::device {

// Not [[nodiscard]] as a type, or nvcc would warn about each assignment to one.
struct Status {
  enum Code : uint8_t { kOk, kInvalidProblem, kInvalidWorkspace, kTileTooLarge, kCudaError };

  Code code = kOk;
  std::string reason;

  bool ok() const { return code == kOk; }

  static Status of(cudaError_t error, const char* action) {
    if (error == cudaSuccess) return {};
    return {kCudaError, std::string("cannot ") + action + ": " + cudaGetErrorString(error)};
  }
};

}  // namespace cutlass_ext::device
