// Turns 8-bit or 4-bit weights into pairs of 16-bit floats, without a conversion instruction.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include "cutlass_ext/arch/mma.cuh"
#include "cutlass_ext/gemm/problem.h"
#include "cutlass_ext/visit.cuh"

namespace cutlass_ext {

// A weight's bits go into the low end of a float whose values are evenly spaced there: 1024 and up
// in float16, and the subnormals in bfloat16, which has no other 256 such values. One exact FMA
// then takes the zero point away, so that only the product with a group's scale is rounded.
template <class Half, DType kFormat>
class Widener {
 public:
  static constexpr bool kHasGroups = kFormat == DType::kInt4;
  static constexpr int kPerWord = kHasGroups ? 8 : 4;

  // `group` is a word of Problem::groups.
  CUTLASS_EXT_DEVICE explicit Widener(uint32_t group = 0) {
    if constexpr (!kHasGroups) {
      // With its top bit flipped, an int8 has a zero point of 128: -1152, or -2 and a scale of 64.
      offset_ = halves(kIsFloat16 ? 0xE480E480 : 0xC000C000);
      scale_ = halves(0x42804280);
    } else if constexpr (kIsFloat16) {
      const float scale = __uint_as_float(group << 16);
      const float zero = __uint_as_float(group & 0xFFFF0000U);
      offset_ = __floats2half2_rn(-1024 - zero, -1024 / 16 - zero);
      scale_ = __float2half2_rn(scale);
    } else {
      const Halves gains = __hmul2(halves(group), halves(kGains));
      offset_ = __high2bfloat162(gains);
      scale_ = __low2bfloat162(gains);
    }
  }

  // Weights 2 * pair and 2 * pair + 1 of the word.
  CUTLASS_EXT_DEVICE uint32_t operator()(uint32_t word, int pair) const {
    uint32_t bits = __byte_perm(word, 0, kHasGroups ? pair * 0x0101 : pair * 0x0202 + 0x0100);
    // (bits & kMask) ^ kFlip, for which the compiler would take two instructions.
    asm("lop3.b32 %0, %0, %1, %2, 0x6A;" : "+r"(bits) : "n"(kMask), "n"(kFlip));
    Halves values;
    if constexpr (kIsFloat16 || arch::kCapability >= 80) {
      values = __hfma2(halves(bits), halves(kUnits), offset_);
    } else {
      values = __hadd2(__hmul2(halves(bits), halves(kUnits)), offset_);
    }
    if constexpr (kHasGroups || !kIsFloat16) values = __hmul2(values, scale_);
    return reinterpret_cast<const uint32_t&>(values);
  }

  // The same for a chunk, and a constant `pair`.
  CUTLASS_EXT_DEVICE uint32_t operator()(uint4 chunk, int pair) const {
    const uint32_t words[] = {chunk.x, chunk.y, chunk.z, chunk.w};
    return (*this)(words[2 * pair / kPerWord], pair % (kPerWord / 2));
  }

 private:
  static constexpr bool kIsFloat16 = cuda::std::is_same_v<Half, __half>;
  using Halves = cuda::std::conditional_t<kIsFloat16, __half2, __nv_bfloat162>;

  static constexpr uint32_t kMask = kHasGroups ? 0x00F0000F : 0x00FF00FF;
  static constexpr uint32_t kFlip = (kIsFloat16 ? 0x64006400 : 0) | (kHasGroups ? 0 : 0x00800080);
  // The FMA multiplies by 1 in float16, and by a sixteenth of that for a high nibble. Subnormals
  // count in steps of 2^-133, so in bfloat16 it is 2^127, and the scale takes the remaining 64.
  static constexpr uint32_t kUnits =
      kIsFloat16 ? (kHasGroups ? 0x2C003C00 : 0x3C003C00) : (kHasGroups ? 0x7D007F00 : 0x7F007F00);
  static constexpr uint32_t kGains = 0xBC804280;  // 64 for the scale, -1/64 for the zero point.

  static CUTLASS_EXT_DEVICE Halves halves(uint32_t bits) {
    return reinterpret_cast<const Halves&>(bits);
  }

  Halves offset_;
  Halves scale_;
};

// Calls `body` with a Widener for the weights' dtype.
template <class Half, class Body>
CUTLASS_EXT_DEVICE void visit_widener(DType format, Body body) {
  visit_either<DType::kInt4, DType::kInt8>(
      format == DType::kInt4, [&]<class Format>(Format) { body(Widener<Half, Format::value>()); });
}

}  // namespace cutlass_ext
