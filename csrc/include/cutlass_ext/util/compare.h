// Compares two matrices on the host, whatever their types and layouts.
#pragma once

#include <cmath>
#include <cstdint>
#include <sstream>
#include <string>

namespace cutlass_ext::util {

struct Comparison {
  std::string reason;  // Empty if the matrices agree.

  bool ok() const { return reason.empty(); }
};

// Elements agree if they differ by at most tolerance * (1 + |expected|). A NaN agrees with nothing,
// so that two broken results do not pass.
template <class Actual, class Expected>
[[nodiscard]] Comparison compare(const Actual& actual, const Expected& expected, double tolerance) {
  if (actual.rows != expected.rows || actual.columns != expected.columns)
    return {"the shapes differ"};
  int64_t wrong = 0;
  std::ostringstream first;
  first.precision(10);
  for (int row = 0; row < actual.rows; ++row) {
    for (int column = 0; column < actual.columns; ++column) {
      const auto got = static_cast<double>(actual(row, column));
      const auto wanted = static_cast<double>(expected(row, column));
      const bool agrees = std::isfinite(wanted)
                              ? std::abs(got - wanted) <= tolerance * (1 + std::abs(wanted))
                              : got == wanted;
      if (!agrees && wrong++ == 0)
        first << "(" << row << ", " << column << ") is " << got << ", expected " << wanted;
    }
  }
  if (wrong == 0) return {};
  return {first.str() + "; elements that differ: " + std::to_string(wrong)};
}

}  // namespace cutlass_ext::util
