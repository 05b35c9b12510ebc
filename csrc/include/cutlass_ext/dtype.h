// Element types as run-time values.
#pragma once

#include "cutlass_ext/common.h"

namespace cutlass_ext {

// An element of kBits is a byte. The product of two counts the bits that are set in both.
// So is one of kInt4: two unsigned values that are neighbours along K, the low nibble first.
enum class DType : uint8_t {
  kFloat16,
  kBFloat16,
  kFloat32,
  kInt8,
  kInt32,
  kE4M3,
  kE5M2,
  kFloat64,
  kBits,
  kInt4
};

CUTLASS_EXT_HOST_DEVICE constexpr int size_of(DType dtype) {
  switch (dtype) {
    case DType::kFloat64:
      return 8;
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
