// Warp-level matrix instructions: d[16 x 8] += a[16 x K] @ b[K x 8], where K spans 32 bytes.
//
// A lane holds two words of a row of each operand. Each instruction also says how to add up the
// products within such words, which is how a GPU without it gets the same result.
#pragma once

#include <cuda_fp16.h>

#include "cutlass_ext/common.h"

namespace cutlass_ext::arch {

#ifdef __CUDA_ARCH__
inline constexpr int kCapability = __CUDA_ARCH__ / 10;
#else
inline constexpr int kCapability = 0;
#endif

using RowWords = uint32_t[2];

#define CUTLASS_EXT_MMA(constraint, form)                                               \
  asm("mma.sync.aligned." form " {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};" \
      : constraint(d[0]), constraint(d[1]), constraint(d[2]), constraint(d[3])          \
      : "r"(upper[0]), "r"(lower[0]), "r"(upper[1]), "r"(lower[1]), "r"(b[0]), "r"(b[1]))

struct MmaFloat16 {
  static constexpr int kSince = 75;

  static CUTLASS_EXT_DEVICE void multiply(float* d, const RowWords& upper, const RowWords& lower,
                                          const RowWords& b) {
#if __CUDA_ARCH__ >= 800
    CUTLASS_EXT_MMA("+f", "m16n8k16.row.col.f32.f16.f16.f32");
#else
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5}, {%6}, "
          "{%0,%1,%2,%3};"
          : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
          : "r"(upper[i]), "r"(lower[i]), "r"(b[i]));
    }
#endif
  }

  static CUTLASS_EXT_DEVICE void add_products(float& sum, const RowWords& a, const RowWords& b) {
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      const float2 x = __half22float2(reinterpret_cast<const __half2&>(a[i]));
      const float2 y = __half22float2(reinterpret_cast<const __half2&>(b[i]));
      sum = fmaf(x.y, y.y, fmaf(x.x, y.x, sum));
    }
  }
};

struct MmaBFloat16 {
  static constexpr int kSince = 80;

  static CUTLASS_EXT_DEVICE void multiply(float* d, const RowWords& upper, const RowWords& lower,
                                          const RowWords& b) {
    CUTLASS_EXT_MMA("+f", "m16n8k16.row.col.f32.bf16.bf16.f32");
  }

  static CUTLASS_EXT_DEVICE void add_products(float& sum, const RowWords& a, const RowWords& b) {
    const auto widened = [](uint32_t word, int half) {
      return __uint_as_float(half == 0 ? word << 16 : word & 0xFFFF0000U);
    };
#pragma unroll
    for (int i = 0; i < 4; ++i) sum = fmaf(widened(a[i / 2], i % 2), widened(b[i / 2], i % 2), sum);
  }
};

// Its products on the CUDA cores are those of whole float32 numbers.
struct MmaTf32 {
  static constexpr int kSince = 80;

  static CUTLASS_EXT_DEVICE void multiply(float* d, const RowWords& upper, const RowWords& lower,
                                          const RowWords& b) {
    CUTLASS_EXT_MMA("+f", "m16n8k8.row.col.f32.tf32.tf32.f32");
  }

  static CUTLASS_EXT_DEVICE void add_products(float& sum, const RowWords& a, const RowWords& b) {
#pragma unroll
    for (int i = 0; i < 2; ++i) sum = fmaf(__uint_as_float(a[i]), __uint_as_float(b[i]), sum);
  }

  // The instruction itself would truncate, which biases every product towards zero.
  static CUTLASS_EXT_DEVICE uint32_t rounded(uint32_t bits) {
#if __CUDA_ARCH__ >= 800
    asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(bits) : "f"(__uint_as_float(bits)));
#endif
    return bits;
  }
};

struct MmaInt8 {
  static constexpr int kSince = 75;

  static CUTLASS_EXT_DEVICE void multiply(int32_t* d, const RowWords& upper, const RowWords& lower,
                                          const RowWords& b) {
#if __CUDA_ARCH__ >= 800
    CUTLASS_EXT_MMA("+r", "m16n8k32.row.col.s32.s8.s8.s32");
#else
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      asm("mma.sync.aligned.m8n8k16.row.col.s32.s8.s8.s32 {%0,%1}, {%2}, {%3}, {%0,%1};"
          : "+r"(d[i % 2 * 2]), "+r"(d[i % 2 * 2 + 1])
          : "r"((i % 2 == 0 ? upper : lower)[i / 2]), "r"(b[i / 2]));
    }
#endif
  }

  static CUTLASS_EXT_DEVICE void add_products(int32_t& sum, const RowWords& a, const RowWords& b) {
#pragma unroll
    for (int i = 0; i < 2; ++i) sum = __dp4a(static_cast<int>(a[i]), static_cast<int>(b[i]), sum);
  }
};

struct MmaBinary {
  static constexpr int kSince = 80;

  static CUTLASS_EXT_DEVICE void multiply(int32_t* d, const RowWords& upper, const RowWords& lower,
                                          const RowWords& b) {
    CUTLASS_EXT_MMA("+r", "m16n8k256.row.col.s32.b1.b1.s32.and.popc");
  }

  static CUTLASS_EXT_DEVICE void add_products(int32_t& sum, const RowWords& a, const RowWords& b) {
    sum += __popc(a[0] & b[0]) + __popc(a[1] & b[1]);
  }
};

#undef CUTLASS_EXT_MMA

// The two words are the halves of one number.
struct MmaFloat64 {
  static constexpr int kSince = 80;

  static CUTLASS_EXT_DEVICE double number(const RowWords& words) {
    return __hiloint2double(static_cast<int>(words[1]), static_cast<int>(words[0]));
  }

  static CUTLASS_EXT_DEVICE void multiply(double* d, const RowWords& upper, const RowWords& lower,
                                          const RowWords& b) {
#if __CUDA_ARCH__ >= 900
    asm("mma.sync.aligned.m16n8k4.row.col.f64.f64.f64.f64 {%0,%1,%2,%3}, {%4,%5}, {%6}, "
        "{%0,%1,%2,%3};"
        : "+d"(d[0]), "+d"(d[1]), "+d"(d[2]), "+d"(d[3])
        : "d"(number(upper)), "d"(number(lower)), "d"(number(b)));
#else
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      asm("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0,%1}, {%2}, {%3}, {%0,%1};"
          : "+d"(d[2 * i]), "+d"(d[2 * i + 1])
          : "d"(number(i == 0 ? upper : lower)), "d"(number(b)));
    }
#endif
  }

  static CUTLASS_EXT_DEVICE void add_products(double& sum, const RowWords& a, const RowWords& b) {
    sum = fma(number(a), number(b), sum);
  }
};

}  // namespace cutlass_ext::arch
