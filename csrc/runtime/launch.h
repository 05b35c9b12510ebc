// Turns a plan into kernel launches.
#pragma once

#include "cutlass_ext/epilogue/params.h"
#include "runtime/driver.h"
#include "runtime/plan.h"

namespace cutlass_ext::runtime {

// `scratch` holds plan.scratch_bytes().
void launch(const Problem& problem, const Plan& plan, char* scratch, const Queue& queue);

// What a matrix kernel is launched with. `problem` is as the kernel sees it.
struct Launch {
  const Problem& problem;
  const Plan& plan;
  const EpilogueParams& epilogue;
  void* partials;
  const Queue& queue;
};

// `a` and `b` are the operands' lines where the kernel reads them.
void launch_hopper(const Launch& launch, const MappedTensor& a, const MappedTensor& b);

// Writes the lines of integer weights to `copy` as 16-bit floats. `scales` may be absent.
void launch_widen(const MappedTensor& weights, const TensorView& scales, const TensorView& copy,
                  const Queue& queue);

// Adds up the rows of a contiguous float32 [rows, columns] matrix.
void launch_column_sums(const void* matrix, int rows, int columns, void* sums, DType sum_dtype,
                        const Queue& queue);

}  // namespace cutlass_ext::runtime
