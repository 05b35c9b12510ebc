// Warps that share one tile along K, and add their sums in a fixed order.
#pragma once

#include "cutlass_ext/epilogue/epilogue.cuh"
#include "cutlass_ext/gemm/direct/multiply.cuh"

namespace cutlass_ext::direct {

class Team {
 public:
  CUTLASS_EXT_DEVICE explicit Team(const Teams& teams) : teams_(teams) {}

  CUTLASS_EXT_DEVICE int size() const { return 1 << teams_.size_log2; }
  CUTLASS_EXT_DEVICE int member() const { return warp_ & (size() - 1); }

  // The team's number within the grid.
  CUTLASS_EXT_DEVICE int index() const {
    const int per_block = static_cast<int>(blockDim.x / kWarpSize) >> teams_.size_log2;
    return static_cast<int>(blockIdx.x) * per_block + (warp_ >> teams_.size_log2);
  }

  CUTLASS_EXT_DEVICE char* memory_of(int member_index) const {
    extern __shared__ __align__(kChunkBytes) char direct_shared[];
    return direct_shared + (warp_ - member() + member_index) * teams_.warp_bytes;
  }

  // A team of several warps is a whole block.
  CUTLASS_EXT_DEVICE void sync() const { size() > 1 ? __syncthreads() : __syncwarp(); }

  // Runs the epilogue on the team's total, or leaves it in `partials` for the reduction kernel.
  template <class Config, class Sum, int kRows, int kColumns>
  CUTLASS_EXT_DEVICE void finish(const WarpTile<Sum, kRows, kColumns>& tile,
                                 const EpilogueParams& params, Origin origin, void* partials,
                                 int partial_slot) const {
    const auto slab_in = [](void* base, int slot, int slab) {
      return partial_at<Sum>(base, slot, kRows, kColumns, slab * kFragmentRows, 0);
    };
    const bool exchanges = kRows > kFragmentRows || size() > 1;
    if (exchanges) {
#pragma unroll
      for (int slab = 0; slab < tile.kSlabs; ++slab) {
        tile.slabs[slab].store_partial(slab_in(memory_of(member()), 0, slab));
      }
      sync();
    }
    ResultWriter<kColumns, false> writer(memory_of(member()) + kRows * kColumns * sizeof(Sum));
#pragma unroll 1
    for (int slab = member(); slab < tile.kSlabs; slab += size()) {
      const Origin slab_origin = origin.shifted(slab * kFragmentRows, 0);
      if (slab_origin.row >= params.m) break;
      Fragment<Sum, kColumns> total = exchanges ? Fragment<Sum, kColumns>{} : tile.slabs[0];
#pragma unroll 2
      for (int other = 0; exchanges && other < size(); ++other)
        total.add_partial(slab_in(memory_of(other), 0, slab));
      if (partial_slot == Work::kFinal) {
        epilogue<Config>(total, params, slab_origin, writer);
      } else {
        total.store_partial(slab_in(partials, partial_slot, slab));
      }
    }
  }

 private:
  const Teams& teams_;
  int warp_ = arch::warp_index();
};

}  // namespace cutlass_ext::direct
