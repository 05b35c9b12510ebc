// What makes a product invalid, whichever kernel would run it.
#pragma once

#include "cutlass_ext/device/matrix.h"
#include "cutlass_ext/device/status.h"
#include "cutlass_ext/gemm/problem.h"

namespace cutlass_ext::device {

// Checks that `matrix` is a well-formed one of `rows` x `columns`.
template <class T, class Layout>
Status check_matrix(const char* name, const Matrix<T, Layout>& matrix, int rows, int columns) {
  using std::to_string;
  const auto refuse = [&](const std::string& fault) {
    return Status{Status::kInvalidProblem, name + fault};
  };
  const auto refuse_shape = [&](const std::string& expected) {
    return refuse(" is " + to_string(matrix.rows) + " x " + to_string(matrix.columns) +
                  ", expected " + expected);
  };
  if (matrix.rows != rows || matrix.columns != columns)
    return refuse_shape(to_string(rows) + " x " + to_string(columns));
  if (rows < 0 || columns < 0 || rows > kMaxExtent || columns > kMaxExtent)
    return refuse_shape("sizes from 0 to " + to_string(kMaxExtent));
  if (matrix.empty()) return {};
  if (matrix.data == nullptr) return refuse(" is null");
  if (reinterpret_cast<uintptr_t>(matrix.data) % sizeof(T) != 0)
    return refuse(" is not aligned to its elements of " + to_string(sizeof(T)) + " bytes");
  if (const int64_t least = Layout::line_length(rows, columns); matrix.stride < least) {
    return refuse(" has stride " + to_string(matrix.stride) + ", expected at least " +
                  to_string(least));
  }
  return {};
}

// An epilogue may bring a check of its own.
template <class Epilogue>
Status check_epilogue(const Epilogue& epilogue, int rows, int columns) {
  if constexpr (requires { epilogue.check(rows, columns); }) {
    return epilogue.check(rows, columns);
  } else {
    return {};
  }
}

template <class A, class B, class Out, class Epilogue>
Status check_product(const A& a, const B& b, const Out& out, const Epilogue& epilogue) {
  const int m = a.rows;
  const int n = b.columns;
  const int k = a.columns;
  for (const Status& status : {check_matrix("a", a, m, k), check_matrix("b", b, k, n),
                               check_matrix("out", out, m, n), check_epilogue(epilogue, m, n)}) {
    if (!status.ok()) return status;
  }
  // Comparing ranges would also refuse separate blocks of one matrix, which are fine.
  const void* const start = out.data;
  if (!out.empty() && k > 0 && (start == a.data || start == b.data))
    return {Status::kInvalidProblem, "out overlaps an operand"};
  return {};
}

}  // namespace cutlass_ext::device
