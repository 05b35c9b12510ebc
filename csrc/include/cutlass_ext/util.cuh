// What a program needs to check a GEMM. CUDA errors are thrown, as thrust::system_error.
#pragma once

#include "cutlass_ext/util/compare.h"
#include "cutlass_ext/util/fill.cuh"
#include "cutlass_ext/util/reference_gemm.cuh"
#include "cutlass_ext/util/tensor.cuh"
