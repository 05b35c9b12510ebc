// The form of `_activation_backward` that serves every device and dtype.
#pragma once

#include "ops/arguments.h"

namespace cutlass_ext::ops {

TensorPair activation_backward_through_aten(const Tensor& grad, const OptionalTensor& saved,
                                            std::string_view activation, OptionalDType bias_dtype);

}  // namespace cutlass_ext::ops
