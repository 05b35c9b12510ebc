// NVIDIA's CUTLASS as a benchmark peer: row-major a times column-major b, on Hopper.
// nvidia_cutlass.py builds and calls it. The library itself uses none of this.

#include <cstdint>
#include <type_traits>

#include <cutlass/epilogue/collective/collective_builder.hpp>
#include <cutlass/gemm/collective/collective_builder.hpp>
#include <cutlass/gemm/kernel/gemm_universal.hpp>

#include <cutlass/gemm/device/gemm_universal_adapter.h>

// Mirrored in nvidia_cutlass.py.
struct Call {
  const void* a;
  const void* b;
  void* out;
  cudaStream_t stream;
  int m, n, k;
  int tile_rows, tile_columns;
  int swizzle;
  int device, multiprocessors;
};

namespace {

template <class In, int kRows, int kColumns, int kDepthBytes, int kClusterRows>
cutlass::Status run(const Call& call) {
  using cute::Int;
  using cutlass::layout::ColumnMajor;
  using cutlass::layout::RowMajor;
  using Sum = std::conditional_t<std::is_integral_v<In>, int32_t, float>;
  using Out = std::conditional_t<std::is_integral_v<In>, int32_t, In>;
  using Arch = cutlass::arch::Sm90;
  using Units = cutlass::arch::OpClassTensorOp;
  using Tile = cute::Shape<Int<kRows>, Int<kColumns>, Int<kDepthBytes / int{sizeof(In)}>>;
  using Cluster = cute::Shape<Int<kClusterRows>, Int<1>, Int<1>>;
  constexpr int kInAlignment = 16 / sizeof(In);
  constexpr int kOutAlignment = 16 / sizeof(Out);

  // Warp groups take turns, which hides the epilogue, if one's registers can hold a tile.
  constexpr bool kTakeTurns = kRows * kColumns <= 128 * 128;
  using LoopSchedule =
      std::conditional_t<kTakeTurns, cutlass::gemm::KernelTmaWarpSpecializedPingpong,
                         cutlass::gemm::KernelTmaWarpSpecializedCooperative>;
  using EpilogueSchedule = std::conditional_t<kTakeTurns, cutlass::epilogue::TmaWarpSpecialized,
                                              cutlass::epilogue::TmaWarpSpecializedCooperative>;

  using Epilogue = typename cutlass::epilogue::collective::CollectiveBuilder<
      Arch, Units, Tile, Cluster, cutlass::epilogue::collective::EpilogueTileAuto, Sum, Sum, void,
      RowMajor, kOutAlignment, Out, RowMajor, kOutAlignment, EpilogueSchedule>::CollectiveOp;
  using Stages = cutlass::gemm::collective::StageCountAutoCarveout<int{
      sizeof(typename Epilogue::SharedStorage)}>;
  using Loop = typename cutlass::gemm::collective::CollectiveBuilder<
      Arch, Units, In, RowMajor, kInAlignment, In, ColumnMajor, kInAlignment, Sum, Tile, Cluster,
      Stages, LoopSchedule>::CollectiveOp;
  using Kernel = cutlass::gemm::kernel::GemmUniversal<cute::Shape<int, int, int>, Loop, Epilogue>;
  using Gemm = cutlass::gemm::device::GemmUniversalAdapter<Kernel>;

  const auto lines_of = [](int64_t length) {
    return cute::make_stride(length, Int<1>{}, int64_t{0});
  };
  typename Gemm::Arguments arguments{
      cutlass::gemm::GemmUniversalMode::kGemm,
      {call.m, call.n, call.k},
      {static_cast<const In*>(call.a), lines_of(call.k), static_cast<const In*>(call.b),
       lines_of(call.k)},
      {{}, nullptr, lines_of(call.n), static_cast<Out*>(call.out), lines_of(call.n)}};
  arguments.hw_info.device_id = call.device;
  arguments.hw_info.sm_count = call.multiprocessors;
  arguments.scheduler.max_swizzle_size = call.swizzle;

  const cutlass::Status status = Gemm::can_implement(arguments);
  if (status != cutlass::Status::kSuccess) return status;
  return Gemm{}.run(arguments, /*workspace=*/nullptr, call.stream);
}

// Null, or what went wrong.
template <class In>
const char* run_with_tile(const Call& call) {
  const auto is = [&](int rows, int columns) {
    return call.tile_rows == rows && call.tile_columns == columns;
  };
  cutlass::Status status = cutlass::Status::kErrorNotSupported;
  if (is(128, 256)) status = run<In, 128, 256, 128, 2>(call);
  if (is(128, 128)) status = run<In, 128, 128, 128, 2>(call);
  if (is(64, 128)) status = run<In, 64, 128, 256, 1>(call);
  if (is(64, 32)) status = run<In, 64, 32, 256, 1>(call);
  return status == cutlass::Status::kSuccess ? nullptr : cutlassGetStatusString(status);
}

}  // namespace

extern "C" {
const char* gemm_f16(const Call* call) { return run_with_tile<cutlass::half_t>(*call); }
const char* gemm_bf16(const Call* call) { return run_with_tile<cutlass::bfloat16_t>(*call); }
const char* gemm_int8(const Call* call) { return run_with_tile<int8_t>(*call); }
}
