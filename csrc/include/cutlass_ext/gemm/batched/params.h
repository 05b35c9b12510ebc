// The batched kernel's argument, and how it divides its shared memory.
#pragma once

#include "cutlass_ext/epilogue/params.h"
#include "cutlass_ext/gemm/tile_scheduler.h"

namespace cutlass_ext::batched {

inline constexpr int kMaxWarps = 8;
inline constexpr int kResidentWarps = 24;
inline constexpr int kElementBytes = 2;

// A block's work: a band of rows, in each of a few consecutive batches.
struct Share {
  int batches = 1;
  int rows = 0;

  bool operator==(const Share&) const = default;
};

// The elements of a view from the first of a share to its last, with whatever lies between them.
CUTLASS_EXT_HOST_DEVICE int64_t span_of(const TensorView& view, int batches, int rows,
                                        int columns) {
  return view.offset({0, batches - 1}, rows - 1, columns - 1) + 1;
}

// A chunk of zeros, then the spans of a, b and the result. Each has room for its misalignment.
struct Regions {
  int64_t a = kLineBytes;
  int64_t b = 0;
  int64_t result = 0;
  int64_t end = 0;

  static Regions of(const Problem& problem, Share share) {
    const auto bytes = [&](const TensorView& view, int rows, int columns) {
      return round_up(span_of(view, share.batches, rows, columns) * kElementBytes + kChunkBytes,
                      kLineBytes);
    };
    Regions regions;
    regions.b = regions.a + bytes(problem.a, share.rows, problem.k);
    regions.result = regions.b + bytes(problem.b, problem.k, problem.n);
    regions.end = regions.result + bytes(problem.out, share.rows, problem.n);
    return regions;
  }
};

// How a warp takes an operand out of shared memory: with ldmatrix if its lines are whole chunks.
enum class Read : uint8_t { kAlongDepth, kAlongRows, kElements };

inline Read read_of(const Operand& operand) {
  if (operand.is_aligned(Major::kDepth) && operand.depth % 8 == 0) return Read::kAlongDepth;
  return operand.is_aligned(Major::kRows) ? Read::kAlongRows : Read::kElements;
}

struct OperandParams {
  TensorView view;  // [rows, k]
  Read read = Read::kElements;
  int offset = 0;  // Of its region.
};

struct Params {
  OperandParams a;
  OperandParams b;
  int result_offset = 0;
  int k = 0;
  int inner_batches = 0;
  Share share;
  FastDivisor tiles_down;  // Of one batch of a share.
  FastDivisor tiles_across;
  TileScheduler scheduler;  // Its tiles are shares.
  EpilogueParams epilogue;
};

}  // namespace cutlass_ext::batched
