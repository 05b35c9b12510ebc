// Element types as run-time values.
#pragma once

#include "cutlass_ext/common.h"

namespace cutlass_ext {

enum class DType : uint8_t { kFloat16, kBFloat16, kFloat32, kInt8, kInt32, kE4M3, kE5M2, kBits };

CUTLASS_EXT_HOST_DEVICE constexpr int size_of(DType dtype) {
  switch (dtype) {
    case DType::kFloat32:
    case DType::kInt32:
      return 4;
    case DType::kFloat16:
    case DType::kBFloat16:
      return 2;
    default:
      return 1;
  }
}

}  // namespace cutlass_ext
