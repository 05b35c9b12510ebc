// The addresses of the compiled kernels, as cudaLaunchKernelExC takes them.
#pragma once

#include <vector>

#include "cutlass_ext/dtype.h"
#include "cutlass_ext/gemm/kernel_shape.h"

namespace cutlass_ext::kernels {

// The build compiles table_unit.cu once for each unit, which holds every kUnits-th kernel.
inline constexpr int kUnits = CUTLASS_EXT_UNITS;

template <int kUnit>
const void* entry_in_unit(int position);

// The compute capabilities that the kernels were compiled for, as in 90.
std::vector<int64_t> architectures();

// Kernel `index` of the table.
const void* gemm_entry(int index);

const void* reduction_entry(Arithmetic arithmetic);
const void* repair_entry();
const void* activation_backward_entry(DType dtype, bool is_aligned);
const void* repack_entry(int element_bytes);
const void* unpack_entry();
const void* count_entry();
const void* widen_entry(DType dtype);
const void* round_rows_entry(DType dtype);

}  // namespace cutlass_ext::kernels
