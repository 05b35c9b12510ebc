// A GEMM to call from host code: out(i, j) = epilogue(the sum of a(i, k) * b(k, j), i, j).
#pragma once

#include "cutlass_ext/device/check.h"
#include "cutlass_ext/device/epilogues.cuh"
#include "cutlass_ext/device/kernel.cuh"
#include "cutlass_ext/device/operand_source.cuh"
#include "cutlass_ext/device/tile.h"

namespace cutlass_ext::device {

// Device memory for copies of the operands that cannot be read in place.
struct Workspace {
  void* data = nullptr;
  size_t bytes = 0;
};

// `A`, `B` and `Out` are Matrix types, and `TileShape` is a Tile.
template <class A, class B, class Out, class TileShape, class Epilogue = Identity,
          Arithmetic kArithmetic = OperandTraits<typename A::Element>::kArithmetic>
class Gemm {
  static_assert(multiplies_in<typename A::Element>(kArithmetic) &&
                    multiplies_in<typename B::Element>(kArithmetic),
                "a and b must have one element type, or both be fp8, and kTf32 needs float");
  static_assert(is_valid_tile(kArithmetic, TileShape::kRows, TileShape::kColumns),
                "A tile has 32, 64 or 128 rows and 16, 32, 64, 128 or 256 columns. Each of its "
                "eight warps needs a "
                "share of it or of a stage of K, and float and double have at most 128 columns.");
  static_assert(std::is_trivially_copyable_v<Epilogue>,
                "the epilogue is copied to the device byte by byte");

 public:
  Gemm(const A& a, const B& b, const Out& out, const Epilogue& epilogue = {})
      : a_(a), b_(b), out_(out), epilogue_(epilogue) {}

  // Whether the problem is valid and the current device can run it.
  [[nodiscard]] Status check() const {
    Staging staging;
    const Status status = check_problem();
    return status.ok() && !out_.empty() ? prepare_kernel(staging) : status;
  }

  size_t workspace_bytes() const {
    if (!check_problem().ok() || out_.empty()) return 0;
    return SourceA(a_).workspace_bytes() + SourceB(b_).workspace_bytes();
  }

  // Makes every check before it queues anything, and does not wait for the result.
  [[nodiscard]] Status run(Workspace workspace = {}, cudaStream_t stream = nullptr) const {
    Status status = check_problem();
    if (!status.ok() || out_.empty()) return status;
    if (status = check_workspace(workspace); !status.ok()) return status;
    Staging staging;
    if (status = prepare_kernel(staging); !status.ok()) return status;

    const SourceA a(a_);
    const SourceB b(b_);
    void* const after_a = static_cast<char*>(workspace.data) + a.workspace_bytes();
    if (status = a.copy_if_needed(workspace.data, stream); !status.ok()) return status;
    if (status = b.copy_if_needed(after_a, stream); !status.ok()) return status;

    const int tiles = static_cast<int>(grid().tiles());
    tiled::Params params;
    params.a = a.located(workspace.data);
    params.b = b.located(after_a);
    params.k = a_.columns;
    params.stages = staging.stages;
    params.scheduler = {grid(), {.band_rows = kBandRows, .whole_tiles = tiles}};
    params.epilogue.m = out_.rows;
    params.epilogue.n = out_.columns;
    return detail::launch(kernel(), tiles, tiled::kThreads, staging.shared_bytes, stream, params,
                          out_, epilogue_);
  }

 private:
  using Config = KernelConfig<kArithmetic, Schedule::kTiled, TileShape::kRows, TileShape::kColumns>;
  using SourceA = detail::OperandSource<Config, detail::Side::kA, A>;
  using SourceB = detail::OperandSource<Config, detail::Side::kB, B>;
  using StageA = tiled::StageOf<Config, Config::kTileM, SourceA::kMajor>;
  using StageB = tiled::StageOf<Config, Config::kTileN, SourceB::kMajor>;

  // A wave of one or two hundred blocks then covers about a square of the result.
  static constexpr int kBandRows = 12;

  static auto kernel() {
    return &detail::functor_gemm_kernel<Config, StageA, StageB, Out, Epilogue>;
  }

  TileGrid grid() const {
    return {.rows = ceil_div(out_.rows, Config::kTileM),
            .columns = ceil_div(out_.columns, Config::kTileN),
            .k_blocks = ceil_div(a_.columns, Config::kTileK)};
  }

  Status check_problem() const {
    const Status status = check_product(a_, b_, out_, epilogue_);
    if (!status.ok() || out_.empty()) return status;
    const int k = a_.columns;
    if (grid().tiles() > INT32_MAX)
      return {Status::kInvalidProblem, "out has more tiles than a launch has blocks"};
    if (kArithmetic == Arithmetic::kInt8 && k > kDeepestInt32Sum) {
      return {Status::kInvalidProblem, "k is " + std::to_string(k) +
                                           ", but int8 sums can overflow beyond " +
                                           std::to_string(kDeepestInt32Sum)};
    }
    return {};
  }

  Status check_workspace(Workspace workspace) const {
    const size_t needed = workspace_bytes();
    const size_t given = workspace.data == nullptr ? 0 : workspace.bytes;
    if (given < needed) {
      return {Status::kInvalidWorkspace, "the workspace has " + std::to_string(given) +
                                             " bytes, expected " + std::to_string(needed)};
    }
    if (needed > 0 && reinterpret_cast<uintptr_t>(workspace.data) % kChunkBytes != 0)
      return {Status::kInvalidWorkspace, "the workspace is not aligned to 16 bytes"};
    return {};
  }

  static Status prepare_kernel(Staging& staging) {
    SharedMemory memory;
    Status status = memory.read_current_device();
    if (status.ok())
      status =
          staging.fit(tiled::Geometry{Config::kShape}, StageA::kBytes + StageB::kBytes, memory);
    if (!status.ok()) return status;
    // This also fails if the program holds no code for the device.
    return Status::of(cudaFuncSetAttribute(kernel(), cudaFuncAttributeMaxDynamicSharedMemorySize,
                                           staging.shared_bytes),
                      "load the kernel");
  }

  A a_;
  B b_;
  Out out_;
  Epilogue epilogue_;
};

}  // namespace cutlass_ext::device
