// Whether a result may be written to `out` while the inputs are being read.
#pragma once

#include "ops/arguments.h"

namespace cutlass_ext::ops {

// Throws if two elements of `out` share memory, or if `out` shares any with an input other than a
// `c` that is the very same view. Interleaved views of one buffer are accepted.
void check_overlap(const Tensor& out, const Arguments& args);

}  // namespace cutlass_ext::ops
