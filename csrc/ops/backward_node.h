// The product's place in the autograd graph.
#pragma once

#include "ops/arguments.h"

namespace cutlass_ext::ops {

// Makes `results` (the result and the pre-activation, which may be absent) differentiable in
// whichever modes the arguments ask for. With a mask, the result itself is not kept.
void record_derivatives(const Arguments& args, const TensorPair& results,
                        const Tensor& relu_mask = kAbsent);

}  // namespace cutlass_ext::ops
