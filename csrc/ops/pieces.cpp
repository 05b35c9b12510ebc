#include "ops/pieces.h"

#include <ATen/core/DimVector.h>

#include <algorithm>
#include <array>

#include "cutlass_ext/common.h"

namespace cutlass_ext::ops {
namespace {

constexpr std::array kResultShaped = {&Piece::out, &Piece::c, &Piece::bias, &Piece::scale_a,
                                      &Piece::scale_b};

// An axis is K, or a dimension of the result counted from its end.
constexpr int64_t kAlongK = 0, kAlongN = -1, kAlongM = -2;

int64_t extent_of(const Piece& piece, int64_t axis) {
  return axis == kAlongK ? piece.a.size(-1) : piece.out.size(axis);
}

Piece part_of(Piece piece, int64_t axis, int64_t start, int64_t end) {
  const auto narrow = [&](at::Tensor& tensor, int64_t dimension) {
    if (tensor.defined() && tensor.dim() >= -dimension && tensor.size(dimension) > 1) {
      tensor = tensor.slice(dimension, start, end);
    }
  };
  if (axis == kAlongK) {
    narrow(piece.a, -1);
    narrow(piece.b, -2);
    if (start > 0) {
      piece.c = piece.out;
      piece.beta = 1;
      piece.bias.reset();
    }
    return piece;
  }
  if (axis != kAlongN) narrow(piece.a, axis);
  if (axis != kAlongM) narrow(piece.b, axis);
  for (const auto member : kResultShaped) narrow(piece.*member, axis);
  return piece;
}

// Batches first, then the longest side: cubes do the most arithmetic for their copies.
at::DimVector axes_by_preference(const Piece& piece) {
  at::DimVector axes;
  for (int64_t axis = -piece.out.dim(); axis <= kAlongK; ++axis) axes.push_back(axis);
  std::stable_sort(axes.end() - 3, axes.end(), [&](int64_t left, int64_t right) {
    return extent_of(piece, left) > extent_of(piece, right);
  });
  return axes;
}

int64_t middle_of(int64_t extent) {
  constexpr int64_t kAlignment = 256;  // Keeps the second half aligned, and tiles whole.
  return extent > 4 * kAlignment ? round_up(extent / 2, kAlignment) : ceil_div(extent, 2);
}

}  // namespace

Piece Piece::transposed() const {
  Piece result{.a = b.mT(), .b = a.mT(), .beta = beta};
  for (const auto member : kResultShaped) {
    if ((this->*member).defined()) result.*member = (this->*member).mT();
  }
  std::swap(result.scale_a, result.scale_b);
  return result;
}

std::vector<Piece> cut_into_pieces(const Piece& whole, ScratchBytes scratch_bytes) {
  const int64_t bytes = scratch_bytes(whole);
  if (bytes <= kMaxPieceBytes) return {whole};
  for (const int64_t axis : axes_by_preference(whole)) {
    const int64_t extent = extent_of(whole, axis), middle = middle_of(extent);
    const Piece first = part_of(whole, axis, 0, middle);
    // Cutting the largest of three copies always saves more than this.
    if (bytes - scratch_bytes(first) < bytes / 16) continue;
    std::vector<Piece> pieces = cut_into_pieces(first, scratch_bytes);
    std::ranges::move(cut_into_pieces(part_of(whole, axis, middle, extent), scratch_bytes),
                      std::back_inserter(pieces));
    return pieces;
  }
  TORCH_INTERNAL_ASSERT(false, "cutlass_ext: no cut reduces the scratch memory");
}

}  // namespace cutlass_ext::ops
