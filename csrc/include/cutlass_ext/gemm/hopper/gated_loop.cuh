// The loop over K for a layer's weight gradient, with ReLU's derivative and the bias gradient.
//
// `a` is the transposed gradient of the layer's result, so both operands run along their rows. It
// goes through registers, where the gate is applied.
#pragma once

#include "cutlass_ext/arch/copy.cuh"
#include "cutlass_ext/gemm/hopper/register_loop.cuh"

namespace cutlass_ext::hopper {

template <class Config>
struct GatedForm : HalfFormOf<Config::kArithmetic, Major::kRows, Major::kRows> {
  static constexpr char kModifiers[] = ",1,1,1";
};

// A warpgroup's 64 rows of a stage of `a`, and their mask.
template <class Config>
class GatedSlab {
 public:
  CUTLASS_EXT_DEVICE GatedSlab(const char* stage, int mask_offset, int first_row)
      : a_(stage + first_row * kLineBytes),
        mask_(stage + mask_offset + first_row * Config::kTileK / 8) {}

  CUTLASS_EXT_DEVICE void read(RegisterBox& words) const {
    const int lane = arch::lane_index();
    const int warp = static_cast<int>(threadIdx.x) / kWarpSize % 4;
    const char* own = a_ + offset(lane % 8 + lane / 16 * 8, 2 * warp + lane / 8 % 2);
    const char* own_mask = mask_ + warp / 2 * ReluMask::kBlockBytes + (lane % 4 * 8 + lane / 4) * 2;
#pragma unroll
    for (int step = 0; step < kLineSteps; ++step) {
      uint32_t(&values)[4] = words[step];
      arch::load_matrices<true>(own + step * kStepBytes<Major::kRows>, values[0], values[1],
                                values[2], values[3]);
      const uint32_t bits =
          *reinterpret_cast<const uint16_t*>(own_mask + step * ReluMask::kSlabBytes) >>
          warp % 2 * 4;
#pragma unroll
      for (int i = 0; i < 4; ++i) values[i] &= spread(bits, i % 2 * 2 + i / 2, 0x9988);
    }
  }

  // Writes the first `rows` x `depth` gated elements to a view that runs along its rows.
  CUTLASS_EXT_DEVICE void store(const TensorView& view, int row, int k, int rows, int depth) const {
    const int thread = static_cast<int>(threadIdx.x) % kWarpgroupThreads;
    const int line = thread / 8;
    const int chunk = thread % 8;
    if (8 * chunk >= rows) return;
    uint16_t* destination = view.at<uint16_t>({}, row + 8 * chunk, k + line);
    const char* own_mask = mask_ + chunk / 4 * ReluMask::kBlockBytes + line / 2 % 4 * kChunkBytes;
#pragma unroll
    for (int step = 0; step < kLineSteps; ++step, destination += 16 * view.column_stride) {
      const auto values = *reinterpret_cast<const uint4*>(a_ + offset(line, chunk) +
                                                          step * kStepBytes<Major::kRows>);
      const auto bits = *reinterpret_cast<const uint4*>(own_mask + step * ReluMask::kSlabBytes);
      const auto gated = [&](uint32_t pair, uint32_t bytes) {
        return pair & spread(bytes, chunk % 4 * 2 + line / 8, line % 2 == 0 ? 0xAA88 : 0xBB99);
      };
      arch::store_if(16 * step + line < depth, reinterpret_cast<uint4*>(destination),
                     {gated(values.x, bits.x), gated(values.y, bits.y), gated(values.z, bits.z),
                      gated(values.w, bits.w)});
    }
  }

  static CUTLASS_EXT_DEVICE float sum_of(uint32_t word) {
    const auto& pair = reinterpret_cast<const Pair<typename Config::Floats::Default>&>(word);
    return static_cast<float>(pair.first) + static_cast<float>(pair.second);
  }

 private:
  static CUTLASS_EXT_DEVICE int offset(int line, int chunk) {
    return swizzle<kLineBytes>(line * kLineBytes + chunk * kChunkBytes);
  }

  // Fills each byte with one bit of the byte that its digit of `selector` names, less 8.
  static CUTLASS_EXT_DEVICE uint32_t spread(uint32_t bytes, int bit, uint32_t selector) {
    asm("prmt.b32 %0, %1, 0, %2;" : "=r"(bytes) : "r"(bytes << (7 - bit)), "r"(selector));
    return bytes;
  }

  const char* a_;
  const char* mask_;
};

// The first column of tiles sums the rows of `a`, and the columns take turns at writing it out.
template <class Config>
CUTLASS_EXT_DEVICE void gated_loop(float (&sums)[Config::kTileN / 2], Pipeline& pipeline,
                                   const GatedParams& params, Origin tile, int first_row,
                                   const Work& work, int part, Handover handover) {
  using Slab = GatedSlab<Config>;
  static_assert(Config::kTileK == ReluMask::kBlockRows);
  const int row = tile.row + first_row;
  const int columns = ceil_div(params.epilogue.n, Config::kTileN);
  const int column = tile.column / Config::kTileN;
  const bool sums_rows = params.gate.row_sums && column == 0;
  int next_store = params.gate.gated_a && column < columns ? column : work.k_blocks;
  float row_sums[2] = {};
  const auto slab = [&] { return Slab(pipeline.stage(), params.side_offset, first_row); };
  const auto prepare = [&](RegisterBox& a, int /*block*/, int /*box*/) {
    pipeline.wait_until_full();
    slab().read(a);
    if (!sums_rows) return;
#pragma unroll
    for (int i = 0; i < 4 * kLineSteps; ++i) row_sums[i % 2] += Slab::sum_of(a[i / 4][i % 4]);
  };
  const auto store_in_turn = [&](int block) {
    if (block != next_store) return;
    const int k = (work.first_k_block + block) * Config::kTileK;
    slab().store(params.gate.gated_a, row, k, params.epilogue.m - row, params.k - k);
    next_store += columns;
  };
  register_loop<Config, GatedForm<Config>>(sums, pipeline, params.operands[1].stage_offset,
                                           work.k_blocks, handover, prepare, store_in_turn);
  if (!sums_rows) return;

  const TileScheduler& scheduler = params.scheduler;
  const int piece =
      max(work.partial_slot, 0) / scheduler.split_tiles() * scheduler.order().parts + part;
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    float total = row_sums[half] + __shfl_xor_sync(~0U, row_sums[half], 1);
    total += __shfl_xor_sync(~0U, total, 2);
    const int summed_row = own_row(row) + 8 * half;
    if (lane_column() != 0 || summed_row >= params.epilogue.m) continue;
    Config::Floats::visit(params.gate.row_sums.dtype, [&]<class T>(T) {
      *params.gate.row_sums.at<T>({}, summed_row, piece) = static_cast<T>(total);
    });
  }
}

}  // namespace cutlass_ext::hopper
