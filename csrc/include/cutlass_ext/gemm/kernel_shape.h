// What distinguishes one kernel from another, and the sizes that follow from it.
#pragma once

#include "cutlass_ext/gemm/problem.h"

namespace cutlass_ext {

enum class Arithmetic : uint8_t {
  kFloat16,
  kBFloat16,
  kFloat32,
  kTf32,
  kInt8,
  kInt8Wide,  // 64-bit sums, for depths at which 32 bits could overflow.
  kFp8,
  kFloat64,
  kBinary,
};

enum class Schedule : uint8_t {
  kThin,         // Dot products on the CUDA cores, for a few columns.
  kShallow,      // For a short K: every warp multiplies straight from global memory.
  kBatched,      // For small matrices: a block holds whole ones in shared memory.
  kDirect,       // Every warp loads and multiplies on its own, from any strides.
  kStreaming,    // For a few columns: every warp widens weights straight from global memory.
  kTiled,        // A block's warps share the stages of one tile, at any alignment.
  kCooperative,  // Hopper: two or three warpgroups share each tile, 64 rows each.
  kPingpong,     // Hopper: two warpgroups take turns, so one's epilogue hides behind the other.
  kSolo,         // Hopper: one warpgroup, in a block small enough to share a multiprocessor.
};

// How a kernel departs from feeding its operands to the tensor cores as they are.
enum class Feed : uint8_t {
  kPlain,
  kGated,       // `a` passes through ReLU's derivative.
  kSplitting,   // The kernel splits both float32 operands itself, and repairs its own sums.
  kWidening,    // `a` holds 8-bit or 4-bit weights, and the result is written transposed.
  kTruncating,  // fp8 sums stay in the tensor cores.
};

inline constexpr int kWarpgroupThreads = 4 * kWarpSize;
inline constexpr int kWarpgroupRows = 64;
inline constexpr int kProducerWarps = 2;
inline constexpr int kFragmentRows = 16;
inline constexpr int kLanesPerRow = 4;    // Of a fragment.
inline constexpr int kFloat32Planes = 3;  // bfloat16 numbers that add up to one float32.

// The longest K at which no sum of int8 products overflows int32.
inline constexpr int kDeepestInt32Sum = INT32_MAX / (INT8_MIN * INT8_MIN);

// The reduction and repair kernels work on fragments of this width.
inline constexpr int kNarrowFragment = 32;

struct KernelShape {
  Arithmetic arithmetic;
  Schedule schedule;
  int tile_m;
  int tile_n;
  Feed feed = Feed::kPlain;

  constexpr bool is_hopper() const { return schedule > Schedule::kTiled; }
  constexpr bool is_gated() const { return feed == Feed::kGated; }
  constexpr bool is_splitting() const { return feed == Feed::kSplitting; }
  constexpr bool is_widening() const { return feed == Feed::kWidening; }
  constexpr bool is_truncating() const { return feed == Feed::kTruncating; }

  constexpr bool splits_float32() const {
    return is_hopper() && arithmetic == Arithmetic::kFloat32;
  }

  constexpr bool reads_planes() const { return splits_float32() && !is_splitting(); }

  // Whether the Hopper kernel adds each stage's sums to a second set.
  constexpr bool promotes() const {
    return splits_float32() || (arithmetic == Arithmetic::kFp8 && !is_truncating());
  }

  // Whether both sets of sums fit the registers. Otherwise a stage is multiplied in two halves.
  constexpr bool holds_all_sums() const { return !promotes() || tile_n <= 192; }

  // Whether the Hopper kernel's stages can end in words that describe `a`: its mask, or its groups.
  constexpr bool has_side() const { return is_gated() || is_widening(); }

  // Whether the Hopper kernel's loop over K has the registers to hold the epilogue's terms.
  constexpr bool fetches_terms_early() const {
    return !is_splitting() && !is_gated() && holds_all_sums();
  }

  // Whether the blocks of a cluster can divide a tile's K. Each warp must have one run of rows.
  constexpr bool can_share_tiles() const { return schedule != Schedule::kPingpong; }

  // Whether one of two warpgroups can finish a shared tile before the other. Those that promote
  // already alternate at every stage.
  constexpr bool can_stagger() const { return warpgroups_per_tile() == 2 && !promotes(); }

  constexpr bool writes_masks() const {
    return is_hopper() && feed == Feed::kPlain && element_bytes() == 2 &&
           tile_n % kNarrowFragment == 0;
  }

  constexpr int element_bytes() const {
    switch (arithmetic) {
      case Arithmetic::kFloat64:
        return 8;
      case Arithmetic::kFloat32:
      case Arithmetic::kTf32:
        return 4;
      case Arithmetic::kFloat16:
      case Arithmetic::kBFloat16:
        return 2;
      default:
        return 1;
    }
  }

  // The hardware transposes only 16-bit elements. Wider ones can be picked out one by one, if they
  // come through registers.
  constexpr bool reads_any_major() const {
    return element_bytes() > 1 && !is_widening() &&
           (!is_hopper() || arithmetic != Arithmetic::kTf32);
  }

  // wgmma can take a TF32 `a` from registers too, though only two warpgroups hide the waits.
  constexpr bool transposes_a_in_registers() const {
    return arithmetic == Arithmetic::kTf32 && schedule == Schedule::kCooperative;
  }

  constexpr int sum_bytes() const {
    return arithmetic == Arithmetic::kInt8Wide || arithmetic == Arithmetic::kFloat64 ? 8 : 4;
  }

  // Narrow weights need more of K to make a line, but two boxes of a wide `b` would fill the ring.
  constexpr int tile_k() const {
    return is_widening() && tile_n <= 128 ? kGroupDepth : kLineBytes / element_bytes();
  }

  // Partial sums are stored as whole fragments.
  constexpr int sum_rows() const { return round_up(tile_m, kFragmentRows); }
  constexpr int sum_columns() const { return round_up(tile_n, 8); }
  constexpr int tile_sum_bytes() const { return sum_rows() * sum_columns() * sum_bytes(); }

  // The epilogue handles this many columns at a time: a whole line of 16-bit results if it can.
  constexpr int fragment_columns() const {
    const bool half_results = element_bytes() == 2 || arithmetic == Arithmetic::kFp8;
    const bool has_spare_registers = consumer_warpgroups() <= 2;
    // A gated stage is larger, so the panels must be smaller.
    if (is_hopper() && half_results && has_spare_registers && !is_gated() && !is_widening() &&
        tile_n % 64 == 0)
      return 64;
    return tile_n < kNarrowFragment ? tile_n : kNarrowFragment;
  }

  constexpr int consumer_warpgroups() const {
    return schedule == Schedule::kPingpong ? 2 : warpgroups_per_tile();
  }
  constexpr int warpgroups_per_tile() const {
    return schedule == Schedule::kCooperative ? tile_m / kWarpgroupRows : 1;
  }

  // A block that has a multiprocessor to itself gives its producers' registers to its consumers.
  constexpr bool shares_multiprocessor() const {
    return schedule == Schedule::kSolo || (is_widening() && tile_n <= 16);
  }

  constexpr int producer_registers() const { return consumer_warpgroups() > 2 ? 32 : 40; }
  constexpr int consumer_registers() const {
    return consumer_warpgroups() > 2 ? 160 : is_splitting() ? 216 : 232;
  }

  // Beside two consumers they take one warp of each scheduler, or they would set the pace.
  constexpr int splitter_warps() const { return is_splitting() ? 2 * consumer_warpgroups() : 0; }

  // The consumers, the producers and the splitters. Registers are traded between whole warpgroups,
  // so trading producers need four warps.
  constexpr int hopper_threads() const {
    return consumer_warpgroups() * kWarpgroupThreads +
           (shares_multiprocessor() ? kProducerWarps * kWarpSize : kWarpgroupThreads) +
           splitter_warps() * kWarpSize;
  }
};

}  // namespace cutlass_ext
