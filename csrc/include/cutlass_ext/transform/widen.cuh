// Turns 8-bit or 4-bit weights into pairs of 16-bit floats, without a conversion instruction.
#pragma once

#include "cutlass_ext/epilogue/convert.cuh"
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
  static constexpr int kOctetBytes = kHasGroups ? 4 : 8;  // Of eight weights.
  static constexpr int kOctets = kChunkBytes / kOctetBytes;

  // `group` is a word of Problem::groups.
  CUTLASS_EXT_DEVICE explicit Widener(uint32_t group = 0) {
    const float scale = kHasGroups ? __uint_as_float(group << 16) : 1;
    const float zero = kHasGroups ? __uint_as_float(group & 0xFFFF0000U) : 128;
    offset_ = pair_of(-(kBase + zero) / kGain, -(kBase / kSecondStep + zero) / kGain);
    scale_ = pair_of(scale * kGain, scale * kGain);
  }

  // Weights 2 * pair and 2 * pair + 1 of one of a chunk's octets. Only `pair` may vary at run time.
  CUTLASS_EXT_DEVICE uint32_t operator()(uint4 chunk, int octet, int pair) const {
    const uint32_t words[] = {chunk.x, chunk.y, chunk.z, chunk.w};
    const uint32_t* own = &words[octet * kOctetBytes / 4];
    uint32_t bits = kHasGroups ? __byte_perm(own[0], 0, pair * 0x0101)
                               : __byte_perm(own[0], own[1], pair * 0x0202 + 0x0100);
    // (bits & kMask) ^ kFlip, for which the compiler would take two instructions.
    asm("lop3.b32 %0, %0, %1, %2, 0x6A;" : "+r"(bits) : "n"(kMask), "n"(kFlip));
    const uint32_t units = kUnits;
    Halves values = __hfma2(reinterpret_cast<const Halves&>(bits),
                            reinterpret_cast<const Halves&>(units), offset_);
    if constexpr (kHasGroups || kGain != 1) values = __hmul2(values, scale_);
    return reinterpret_cast<const uint32_t&>(values);
  }

 private:
  static constexpr bool kIsFloat16 = cuda::std::is_same_v<Half, __half>;
  using Halves = cuda::std::conditional_t<kIsFloat16, __half2, __nv_bfloat162>;

  static constexpr uint32_t kMask = kHasGroups ? 0x00F0000F : 0x00FF00FF;
  static constexpr uint32_t kFlip = (kIsFloat16 ? 0x64006400 : 0) | (kHasGroups ? 0 : 0x00800080);
  static constexpr float kSecondStep = kHasGroups ? 16 : 1;  // The high nibble stays where it is.
  static constexpr float kBase = kIsFloat16 ? 1024 : 0;
  // Subnormals count in steps of 2^-133, which no one factor undoes. So the FMA multiplies by
  // 2^127 rather than 1, and by a sixteenth of either for a high nibble.
  static constexpr uint32_t kUnits =
      kIsFloat16 ? (kHasGroups ? 0x2C003C00 : 0x3C003C00) : (kHasGroups ? 0x7D007F00 : 0x7F007F00);
  static constexpr float kGain = kIsFloat16 ? 1 : 64;

  static CUTLASS_EXT_DEVICE Halves pair_of(float first, float second) {
    const uint32_t bits = round_pair<Half>(first, second);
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
