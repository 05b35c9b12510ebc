// How the Hopper kernel divides its shared memory.
#pragma once

#include <algorithm>

#include "cutlass_ext/gemm/kernel_shape.h"
#include "cutlass_ext/layout/operand.h"

namespace cutlass_ext::hopper {

inline constexpr int kMaxStages = 32;
inline constexpr int kPlaneSlots = 2;
inline constexpr int kMaxConsumerWarps = 12;
inline constexpr int kBarrierBytes =
    (2 * kMaxStages + kPlaneSlots + kMaxConsumerWarps) * static_cast<int>(sizeof(uint64_t));
inline constexpr int kSwizzleLines = 8;
inline constexpr int kLineSteps = 4;  // The instructions that take one line of K.

inline constexpr int kFloatBytes = sizeof(float);
inline constexpr int kFloatsPerLine = kLineBytes / kFloatBytes;

// TMA cannot start a line off a 16-byte boundary. But every fourth line of float32 is misaligned
// alike, so each of these phases is a tensor of its own, whose lines start a little early.
inline constexpr int kPhases = kChunkBytes / kFloatBytes;

struct Phases {
  int first_lead = 0;
  int step = 0;

  // The elements between a line's start and the boundary before it.
  CUTLASS_EXT_HOST_DEVICE int lead(int phase) const {
    return (first_lead + phase * step) & (kPhases - 1);
  }
};

// The planes of `b` for one stage, as the splitter or the repacking lays them out.
inline constexpr int kPlaneBoxLines = kFloat32Planes * kFloatsPerLine;

// Blocks along M share b, blocks along N share a, and blocks along K share a tile.
struct ClusterShape {
  int m = 1;
  int n = 1;
  int k = 1;

  CUTLASS_EXT_HOST_DEVICE int tiles() const { return m * n; }
  CUTLASS_EXT_HOST_DEVICE int blocks() const { return m * n * k; }
  bool operator==(const ClusterShape&) const = default;
};

// One operand's part of a stage: `boxes` boxes of `lines` lines.
struct StageLayout {
  Major major = Major::kDepth;
  int boxes = 1;
  int lines = 0;
  int line_elements = 0;
  int line_bytes = kLineBytes;  // Less for quantised weights, and more for phases.
  bool is_phased = false;

  CUTLASS_EXT_HOST_DEVICE int box_bytes() const { return lines * line_bytes; }
  CUTLASS_EXT_HOST_DEVICE int bytes() const { return boxes * box_bytes(); }

  static StageLayout of(Major major, int rows, int depth, int element_bytes) {
    const int line_elements = kLineBytes / element_bytes;
    if (major == Major::kDepth) return {major, depth / line_elements, rows, line_elements};
    return {major, ceil_div(rows, line_elements), depth, line_elements};
  }

  // A box for each phase. A chunk more than the lead needs spreads the lines over the banks.
  static CUTLASS_EXT_HOST_DEVICE constexpr StageLayout phased(Major major, int rows) {
    const int lines = major == Major::kDepth ? rows : kFloatsPerLine;
    const int length = major == Major::kDepth ? kFloatsPerLine : rows;
    return {major, kPhases, lines / kPhases, length, length * kFloatBytes + 2 * kChunkBytes, true};
  }

  // A short `a` stores only the rows it has, which leaves room for more stages. The tensor cores
  // then read other data as its missing rows, whose results nobody stores. Kernels that split
  // float32 keep whole tiles: they would read planes or results that other warps are writing.
  static StageLayout of_a(const KernelShape& shape, Major major, const Problem& problem,
                          int sharers) {
    if (shape.is_widening()) {
      const int bytes = shape.tile_k() / (problem.a.dtype == DType::kInt4 ? 2 : 1);
      return {major, 1, shape.tile_m, bytes, bytes};
    }
    const int rows = major == Major::kDepth && !shape.splits_float32()
                         ? std::min(shape.tile_m, round_up(problem.m, kSwizzleLines * sharers))
                         : shape.tile_m;
    return of(major, rows, shape.tile_k(), shape.element_bytes());
  }

  static StageLayout of_b(const KernelShape& shape, Major major) {
    if (!shape.reads_planes())
      return of(major, shape.tile_n, shape.tile_k(), shape.element_bytes());
    return of(Major::kRows, shape.tile_n, kPlaneBoxLines, 2);
  }

  // Blocks that share the operand each load an equal number of whole swizzle groups.
  bool divides_among(int sharers) const {
    return sharers == 1 || lines % (kSwizzleLines * sharers) == 0;
  }
};

constexpr int plane_slot_bytes(int tile_n) {
  return ceil_div(tile_n, 64) * kPlaneBoxLines * kLineBytes;
}

constexpr int piece_bytes(const KernelShape& shape) {
  return kFragmentRows * shape.fragment_columns() * shape.sum_bytes();
}

// What a block can receive from the `parts` blocks that share its tile.
constexpr int exchange_bytes(const KernelShape& shape, int parts) {
  return round_up(shape.tile_sum_bytes() / piece_bytes(shape), parts) * piece_bytes(shape);
}

// The ring of stages with any slots for planes, then each consumer warp's result buffers, then the
// barriers.
struct SharedLayout {
  int stages = 0;
  int stage_bytes = 0;
  int ring_bytes = 0;
  int panel_bytes = 0;
  int panels = 0;  // For each warp.
  int barrier_offset = 0;

  int bytes() const { return barrier_offset + kBarrierBytes; }

  // As many stages as fit into `budget` bytes, up to `max_stages`.
  static SharedLayout of(const KernelShape& shape, const StageLayout& a, const StageLayout& b,
                         int side_bytes, int panel_bytes, int panels, int parts, int max_stages,
                         int budget) {
    SharedLayout layout;
    layout.panels = panels;
    layout.panel_bytes = panel_bytes;
    const int staging = 4 * shape.consumer_warpgroups() * panels * panel_bytes;
    const int planes = shape.is_splitting() ? kPlaneSlots * plane_slot_bytes(shape.tile_n) : 0;
    // The last stage's missing rows of `a` must still lie inside the block's memory.
    const int overhang = shape.tile_m * kLineBytes - a.bytes() - b.bytes();
    const int tail = std::max(staging, overhang);
    layout.stage_bytes = round_up(a.bytes() + b.bytes() + side_bytes, kSwizzleLines * kLineBytes);
    layout.stages = std::min(
        {(budget - kBarrierBytes - planes - tail) / layout.stage_bytes, max_stages, kMaxStages});
    layout.ring_bytes = std::max(layout.stages * layout.stage_bytes + planes,
                                 parts > 1 ? exchange_bytes(shape, parts) : 0);
    layout.barrier_offset = layout.ring_bytes + tail;
    return layout;
  }
};

}  // namespace cutlass_ext::hopper
