// Cuts a product whose operands must be converted first, so that the copies stay small.
#pragma once

#include <ATen/core/Tensor.h>

#include <complex>
#include <vector>

namespace cutlass_ext::ops {

// What the runtime's own scratch leaves of 1 GiB, less a margin for the allocator's rounding.
inline constexpr int64_t kMaxPieceBytes = int64_t{120} << 20;

// Every tensor is [..., rows, columns]. Those after `out` broadcast to it, and may be absent.
struct Piece {
  at::Tensor a, b, out, c, bias, scale_a, scale_b;
  std::complex<double> beta = 1;

  // The same work as out^T = b^T @ a^T.
  Piece transposed() const;
};

using ScratchBytes = int64_t (*)(const Piece&);

// Pieces of at most kMaxPieceBytes, to be run in order. Where K is cut, a later piece adds to an
// earlier one's result: its `c` is its `out`.
std::vector<Piece> cut_into_pieces(const Piece& whole, ScratchBytes scratch_bytes);

}  // namespace cutlass_ext::ops
