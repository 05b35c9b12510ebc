// The warps that split each stage of a float32 `b` into bfloat16 planes.
#pragma once

#include "cutlass_ext/gemm/hopper/float_stage.cuh"
#include "cutlass_ext/gemm/hopper/pipeline.cuh"
#include "cutlass_ext/transform/split_float32.cuh"

namespace cutlass_ext::hopper {

// Each thread takes two neighbouring columns by four of K at a time. Columns past the result's edge
// hold anything, and become zeros so that they cannot look like an infinity.
template <class Config, class Floats>
CUTLASS_EXT_DEVICE void split_stage(Floats floats, const char* stage, char* planes, int columns) {
  constexpr int kThreads = Config::kSplitterWarps * kWarpSize;
  constexpr int kPairs = Config::kTileN / 2;
  const int thread = arch::unhoistable(static_cast<int>(threadIdx.x % kThreads));
#pragma unroll 2
  for (int first = 0; first < kPairs * kFloatsPerLine / 4; first += kThreads) {
    const auto unit = static_cast<unsigned>(first + thread);
    const int column = static_cast<int>(unit % kPairs * 2);
    const int k = static_cast<int>(unit / kPairs * 4);
    Quad<float> values[2];
    floats.read(values, stage, column, k);
    const uint32_t inside =
        (column < columns ? 0xFFFFU : 0) | (column + 1 < columns ? 0xFFFF0000U : 0);
    const int corner =
        swizzle<kLineBytes>((column / 64 * kPlaneBoxLines + k) * kLineBytes + column % 64 * 2);
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      uint32_t parts[kFloat32Planes];
      split_float32(values[0].values[i], values[1].values[i], parts);
      char* line = planes + (corner ^ i * kChunkBytes) + i * kLineBytes;
#pragma unroll
      for (int plane = 0; plane < kFloat32Planes; ++plane)
        *reinterpret_cast<uint32_t*>(line + plane * kFloatsPerLine * kLineBytes) =
            parts[plane] & inside;
    }
  }
}

template <class Config>
inline constexpr int kPlaneSlotBytes = plane_slot_bytes(Config::kTileN);

template <class Config>
CUTLASS_EXT_DEVICE void run_splitter(const Params& params, const BlockPlace& place,
                                     Pipeline pipeline) {
  const OperandParams& b = params.operands[1];
  if (params.clears_stages) wait_until_cleared<Config>();
  for (int item = place.first_item; item < params.scheduler.items(); item += place.item_step) {
    const Work work = params.scheduler.work(item, place.k);
    const int columns = params.epilogue.n - place.origin<Config>(params, work).column;
    visit_floats<Config::kTileN>(b, [&](auto floats) {
#pragma unroll 1
      for (int block = 0; block < work.k_blocks; ++block, pipeline.advance()) {
        pipeline.wait_until_full();
        pipeline.acquire_planes();
        split_stage<Config>(floats, pipeline.stage() + b.stage_offset,
                            pipeline.planes(kPlaneSlotBytes<Config>), columns);
        pipeline.publish_planes();
      }
    });
  }
}

}  // namespace cutlass_ext::hopper
