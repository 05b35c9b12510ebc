// What a backend is asked to compute.
#pragma once

#include "ops/checks.h"

namespace cutlass_ext::ops {

// Arguments that passed the checks, with the tensors that take their results.
struct Call {
  Arguments args;
  Shape shape;
  Tensor out = {};
  Tensor preactivation = {};  // Absent unless backward needs it.
};

}  // namespace cutlass_ext::ops
