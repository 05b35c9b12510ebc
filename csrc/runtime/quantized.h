// The passes around a quantised layer's product.
#pragma once

#include "runtime/gemm.h"

namespace cutlass_ext::runtime {

// Writes int8 or 4-bit weights times their scales to the aligned, 16-bit [rows, depth] `result`.
// `scales` is [rows, groups] for 4-bit weights, and otherwise [rows, 1].
void dequantize(const TensorView& weights, const TensorView& scales, const Operand& result,
                const Context& context);

// The bytes of each row of `a` in round_rows()'s scratch.
int64_t rounded_row_bytes(int k);

// Rounds each row of a floating `a` to the 8-bit dtype of `b`, and gives the product of those with
// their scales as `scale_a`. There must be no batches.
Problem round_rows(const Problem& problem, void* scratch, const Context& context);

}  // namespace cutlass_ext::runtime
