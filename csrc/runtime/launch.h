// Turns a plan into kernel launches.
#pragma once

#include "cutlass_ext/epilogue/params.h"
#include "runtime/driver.h"
#include "runtime/plan.h"

namespace cutlass_ext::runtime {

// `scratch` holds plan.scratch_bytes().
void launch(const Problem& problem, const Plan& plan, char* scratch, const Queue& queue);

// The matrix kernel of a Hopper plan, after the repacking that it needs. `problem` is as the
// kernel sees it.
void launch_hopper(const Problem& problem, const Plan& plan, const EpilogueParams& epilogue,
                   char* scratch, void* partials, const Queue& queue);

}  // namespace cutlass_ext::runtime
