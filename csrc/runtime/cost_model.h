// Predicts how long a plan takes.
#pragma once

#include "runtime/device.h"
#include "runtime/plan.h"

namespace cutlass_ext::runtime {

// `problem` is as the kernel sees it. Counts every launch of the plan.
double estimate_us(const Problem& problem, const Plan& plan, const Device& device);

}  // namespace cutlass_ext::runtime
