// Turns run-time values into compile-time ones, by branching.
#pragma once

#include <cuda/std/type_traits>

#include "cutlass_ext/common.h"

namespace cutlass_ext {

template <auto kIfTrue, auto kIfFalse, class Body>
CUTLASS_EXT_DEVICE void visit_either(bool condition, Body body) {
  using Value = decltype(kIfTrue);
  if (condition) return body(cuda::std::integral_constant<Value, kIfTrue>{});
  body(cuda::std::integral_constant<Value, kIfFalse>{});
}

// Registers cannot be indexed at run time, so each index gets a branch. The comment in the
// assembly keeps the compiler from merging the branches into accesses to local memory.
template <int kCount, int kFirst = 0, class Body>
CUTLASS_EXT_DEVICE void visit_index(int index, Body body) {
  if constexpr (kFirst + 1 < kCount) {
    if (index != kFirst) return visit_index<kCount, kFirst + 1>(index, body);
  }
  body(kFirst);
  asm volatile("// index %0" ::"n"(kFirst) : "memory");
}

}  // namespace cutlass_ext
