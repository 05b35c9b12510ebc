// Products of packed operands that need a pass first. Each takes a Problem without batches whose
// `a` and `b` are bytes, with `k` in bytes, and scratch memory of under 128 MiB.
#pragma once

#include "cutlass_ext/transform/packed_params.h"
#include "runtime/gemm.h"

namespace cutlass_ext::runtime {

// Each byte is two signed nibbles. `scratch` holds (m + n) * packed::unpacked_length(k) bytes.
void gemm_int4(const Problem& bytes, void* scratch, const Context& context);

// Counts the bits that differ. `scratch` holds m + n int32, and there is no `c`.
void gemm_xor(const Problem& bytes, void* scratch, const Context& context);

// Launches only the first pass of that, and returns the product that remains.
Problem count_bits(const Problem& bytes, void* scratch, const Context& context);

}  // namespace cutlass_ext::runtime
