// Division by a run-time constant as one multiplication and a shift.
#pragma once

#include <bit>

#include "cutlass_ext/common.h"

namespace cutlass_ext {

class FastDivisor {
 public:
  struct Result {
    int quotient;
    int remainder;
  };

  FastDivisor() = default;

  // `divisor` is positive.
  explicit FastDivisor(int divisor)
      : divisor_(divisor),
        shift_(31 + static_cast<int>(std::bit_width(static_cast<uint32_t>(divisor - 1)))),
        multiplier_(static_cast<uint32_t>(ceil_div(uint64_t{1} << shift_, divisor))) {}

  CUTLASS_EXT_HOST_DEVICE int value() const { return divisor_; }

  // `dividend` is not negative.
  CUTLASS_EXT_HOST_DEVICE Result divide(int dividend) const {
    const int quotient =
        static_cast<int>((uint64_t{static_cast<uint32_t>(dividend)} * multiplier_) >> shift_);
    return {quotient, dividend - quotient * divisor_};
  }

 private:
  int divisor_ = 1;
  int shift_ = 0;
  uint32_t multiplier_ = 1;
};

}  // namespace cutlass_ext
