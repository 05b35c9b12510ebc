// The two warps that feed the ring through TMA, one for each operand.
#pragma once

#include "cutlass_ext/arch/copy.cuh"
#include "cutlass_ext/gemm/hopper/pipeline.cuh"
#include "cutlass_ext/visit.cuh"

namespace cutlass_ext::hopper {

// Loads this block's slice of one operand, for itself and for the blocks that share it. With small
// tiles the loop over K sets the kernel's pace, so every choice is made outside it.
template <class Config>
class Producer {
 public:
  CUTLASS_EXT_DEVICE Producer(const ParamsOf<Config>& params, const BlockPlace& place, int operand)
      : params_(params),
        place_(place),
        is_a_(operand == 0),
        operand_(params.operands[operand]),
        maps_(params.operand_maps[operand]),
        first_line_((is_a_ ? place.n : place.m) * operand_.slice_lines),
        receivers_(operand_.receivers << (place.first_peer(params.cluster) +
                                          (is_a_ ? place.m : place.n * params.cluster.m))) {}

  // Every block has an item.
  CUTLASS_EXT_DEVICE void run(Pipeline pipeline) const {
    int item = place_.first_item;
    do {
      const Work work = params_.scheduler.work(item, place_.k);
      const Loads loads = loads_of(place_.origin<Config>(params_, work), work);
      const bool is_first = item == place_.first_item;
      item += place_.item_step;
      const int first = is_first ? work.k_blocks : 0;
      const int late =
          item < params_.scheduler.items() ? 0 : min(params_.admission_lead, work.k_blocks);
      const Neighbours neighbours{first, params_.admission_lead == 0 ? first : late};
      visit_either<Major::kDepth, Major::kRows>(
          operand_.stage.major == Major::kDepth, [&](auto major) {
            if (is_first) {
              prefetch<major.value>(loads, work);
              wait_for_start<Config>(params_);
            }
            visit_either<!Config::kIsWidening, false>(
                operand_.receivers != 1, [&](auto multicasts) {
                  load<major.value, multicasts.value>(pipeline, loads, work.k_blocks, neighbours);
                });
          });
    } while (item < params_.scheduler.items());
    if (is_a_) pipeline.drain();
  }

 private:
  // With this many stages left to load, wait for the previous kernel, and admit the next one.
  struct Neighbours {
    int wait_at;
    int admit_at;
  };

  // What this block loads for a stage.
  struct Loads {
    arch::BoxCoord at;
    int boxes;
    const CUtensorMap* last_map;
    int arriving_bytes;  // From all the sharing blocks.
  };

  CUTLASS_EXT_DEVICE Loads loads_of(Origin origin, const Work& work) const {
    const StageLayout& stage = operand_.stage;
    const int row = is_a_ ? origin.row : origin.column;
    const bool along_depth = stage.major == Major::kDepth;
    const TileBoxes& tile = row < operand_.edge_row ? operand_.whole : operand_.edge;
    const bool is_inside = row <= operand_.edge_row;
    const int line = is_phased(stage) ? row / kPhases : row;
    return {{along_depth ? work.first_k_block * stage_width(stage) : row,
             first_line_ + (along_depth ? line : work.first_k_block * stage.lines),
             origin.batch.inner * operand_.inner_step, origin.batch.outer * operand_.outer_step},
            is_inside && (tile.is_sliced || first_line_ == 0) ? tile.count : 0,
            &maps_[tile.last_map],
            is_inside ? tile.bytes + (tile.count > 0 ? side_bytes() : 0) : 0};
  }

  static CUTLASS_EXT_DEVICE bool is_phased(const StageLayout& stage) {
    return Config::kArithmetic == Arithmetic::kFloat32 && stage.is_phased;
  }

  // Along K, in the map's elements.
  static CUTLASS_EXT_DEVICE int stage_width(const StageLayout& stage) {
    return Config::kIsWidening ? stage.boxes * stage.line_elements : Config::kTileK;
  }

  CUTLASS_EXT_DEVICE int side_bytes() const {
    if constexpr (Config::kHasSide) return is_a_ ? params_.side_bytes : 0;
    return 0;
  }

  // Calls `body(offset, map, at)` for each box, and moves `loads` on to the next stage.
  template <Major kMajor, class Body>
  CUTLASS_EXT_DEVICE void take_stage(const StageLayout& stage, Loads& loads, Body body) const {
    const arch::BoxCoord& at = loads.at;
    if (is_phased(stage)) {
#pragma unroll 1
      for (int phase = 0; phase < loads.boxes; ++phase)
        body(phase * stage.box_bytes(), &maps_[phase], at);
    } else {
#pragma unroll
      for (int box = 0; box < (kMajor == Major::kDepth ? kBoxesAlongDepth : kMaxBoxes); ++box) {
        if (box >= loads.boxes) break;
        const bool is_last = kMajor == Major::kDepth || box + 1 == loads.boxes;
        body(box * stage.box_bytes(), is_last ? loads.last_map : &maps_[kFullBoxMap],
             {at.x + box * stage.line_elements, at.y, at.inner, at.outer});
      }
    }
    skip<kMajor>(stage, loads, 1);
  }

  template <Major kMajor>
  static CUTLASS_EXT_DEVICE void skip(const StageLayout& stage, Loads& loads, int stages) {
    kMajor == Major::kDepth ? loads.at.x += stages * stage_width(stage)
                            : loads.at.y += stages * stage.lines;
  }

  template <Major kMajor, bool kMulticasts>
  CUTLASS_EXT_DEVICE void load(Pipeline& pipeline, Loads loads, int k_blocks,
                               Neighbours neighbours) const {
    const StageLayout stage = operand_.stage;
    const int slice_offset = operand_.stage_offset + first_line_ * stage.line_bytes;
    const uint64_t policy = operand_.policy;
#pragma unroll 1
    for (int remaining = k_blocks; remaining > 0; --remaining, pipeline.advance()) {
      uint64_t* barrier = pipeline.acquire(loads.arriving_bytes);
      if (remaining == neighbours.wait_at) arch::wait_for_previous_kernel();
      if (remaining == neighbours.admit_at) arch::admit_next_kernel();
      take_side(loads, [&](const auto& params, arch::BoxCoord at) {
        arch::tma_load(pipeline.stage() + params.side_offset, &params.side_map, at, barrier,
                       kEvictNormal);
      });
      take_stage<kMajor>(stage, loads, [&](int offset, const CUtensorMap* map, arch::BoxCoord box) {
        char* destination = pipeline.stage() + slice_offset + offset;
        if (!arch::elect_one()) return;
        if constexpr (kMulticasts) {
          arch::tma_multicast(destination, map, box, barrier, receivers_, policy);
        } else {
          arch::tma_load(destination, map, box, barrier, policy);
        }
      });
    }
  }

  // Calls `body(params, at)` in one lane if the stage has a side. Every block loads its own copy.
  template <class Body>
  CUTLASS_EXT_DEVICE void take_side(const Loads& loads, Body body) const {
    if constexpr (Config::kHasSide) {
      if (side_bytes() == 0 || loads.arriving_bytes == 0 || !arch::elect_one()) return;
      const arch::BoxCoord& at = loads.at;
      // Not a choice between two BoxCoords: there nvcc 13.0 leaves omitted members undefined.
      const int word = Config::kIsGated ? at.x * (Config::kTileK / 32) : at.y;
      const int line = Config::kIsGated ? at.y / Config::kTileK : at.x / (kGroupDepth / 2);
      body(params_, arch::BoxCoord{word, line, 0, 0});
    }
  }

  // Runs before the previous kernel has finished. That is safe for a prefetch alone: the kernel's
  // writes pass through L2 too, so nothing there can be stale.
  template <Major kMajor>
  CUTLASS_EXT_DEVICE void prefetch(Loads loads, const Work& work) const {
    const TileCoord tile = params_.scheduler.coord(work.tile);
    const int first =
        ((is_a_ ? tile.column : tile.row) & operand_.early_run_mask) * operand_.early_k_blocks;
    skip<kMajor>(operand_.stage, loads, first);
#pragma unroll 1
    for (int left = min(operand_.early_k_blocks, work.k_blocks - first); left > 0; --left) {
      take_side(loads, [](const auto& params, arch::BoxCoord at) {
        arch::tma_prefetch(&params.side_map, at, kEvictNormal);
      });
      take_stage<kMajor>(operand_.stage, loads,
                         [&](int, const CUtensorMap* map, arch::BoxCoord box) {
                           if (arch::elect_one()) arch::tma_prefetch(map, box, operand_.policy);
                         });
    }
  }

  static constexpr int kMaxBoxes = 4;
  static constexpr int kBoxesAlongDepth = Config::kTileK * Config::kElementBytes / kLineBytes;

  const ParamsOf<Config>& params_;
  const BlockPlace& place_;
  bool is_a_;
  const OperandParams& operand_;
  const CUtensorMap* maps_;
  int first_line_;
  uint16_t receivers_;
};

}  // namespace cutlass_ext::hopper
