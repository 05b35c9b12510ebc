// Where the main loop reads an operand: in place, or from a copy.
#pragma once

#include "cutlass_ext/device/element.cuh"
#include "cutlass_ext/device/launch.cuh"
#include "cutlass_ext/device/matrix.h"
#include "cutlass_ext/gemm/copied_operand.h"
#include "cutlass_ext/transform/repack.cuh"

namespace cutlass_ext::device::detail {

enum class Side : uint8_t { kA, kB };

inline constexpr int kGatherChunks = kLineBytes / kChunkBytes;
inline constexpr int kGatherLines = repack::kThreads / kGatherChunks;

// Strides cannot describe an interleaved matrix, so repack_kernel cannot read one. A block takes a
// patch, which makes use of whole sectors whether K runs along the groups or across them.
template <Side kSide, class Bits, class Layout>
__global__ void __launch_bounds__(repack::kThreads)
    gather_kernel(Matrix<const Bits, Layout> source, TensorView copy, int patches_along_k) {
  const int lines = kSide == Side::kA ? source.rows : source.columns;
  const int depth = kSide == Side::kA ? source.columns : source.rows;
  const int patch = static_cast<int>(blockIdx.x);
  const int thread = static_cast<int>(threadIdx.x);
  const int line = patch / patches_along_k * kGatherLines + thread / kGatherChunks;
  const int first =
      (patch % patches_along_k * kGatherChunks + thread % kGatherChunks) * repack::kPerChunk<Bits>;
  if (line >= lines || first >= depth) return;
  *reinterpret_cast<uint4*>(copy.at<Bits>({}, line, first)) = repack::make_chunk<Bits>([&](int i) {
    if (first + i >= depth) return Bits{0};
    return kSide == Side::kA ? source(line, first + i) : source(first + i, line);
  });
}

template <class Config, Side kSide, class Input>
class OperandSource {
  using Element = typename Input::Element;
  using Layout = typename Input::Layout;
  using Bits = UnsignedOfSize<sizeof(Element)>;

  static constexpr bool kIsAlongK = std::is_same_v<Layout, RowMajor> == (kSide == Side::kA);
  static constexpr bool kIsRearranged =
      Layout::kIsInterleaved || !(kIsAlongK || Config::kReadsAnyMajor);
  // The main loop cannot shift lines of float64 into place.
  static constexpr bool kMustBeAligned = sizeof(Element) == sizeof(double);

 public:
  static constexpr Major kMajor = kIsRearranged || kIsAlongK ? Major::kDepth : Major::kRows;

  explicit OperandSource(const Input& matrix) : matrix_(matrix) {}

  // Whole cache lines, so that the next copy starts on one.
  size_t workspace_bytes() const {
    return is_copied() ? round_up(packing().bytes(), kLineBytes) : 0;
  }

  Status copy_if_needed(void* workspace, cudaStream_t stream) const {
    if (matrix_.empty() || !is_copied()) return {};
    if constexpr (Layout::kIsInterleaved) {
      const repack::Packing copy = packing();
      const int along_k = ceil_div(copy.length, kGatherChunks * repack::kPerChunk<Bits>);
      const Matrix<const Bits, Layout> bits{reinterpret_cast<const Bits*>(matrix_.data),
                                            matrix_.rows, matrix_.columns, matrix_.stride};
      return launch(gather_kernel<kSide, Bits, Layout>,
                    ceil_div(copy.lines, kGatherLines) * along_k, repack::kThreads, 0, stream, bits,
                    copy.packed(workspace), along_k);
    } else if constexpr (kIsRearranged || kMustBeAligned) {
      repack::Params params;
      params.jobs[0] = {packing(), workspace};
      params.first_job_blocks = params.jobs[0].blocks();
      return launch(repack::repack_kernel<Bits>, params.first_job_blocks, repack::kThreads, 0,
                    stream, params);
    } else {
      return {};
    }
  }

  CopiedOperand located(void* workspace) const {
    Operand result = operand();
    if (is_copied()) {
      const TensorView lines = packing().packed(workspace);
      result.view = kMajor == Major::kDepth ? lines : lines.transposed();
    }
    return {result, kMajor, {}};
  }

 private:
  // Of an interleaved matrix only the sizes and the type hold, which is all that shapes its copy.
  Operand operand() const {
    const TensorView view{.data = const_cast<Element*>(matrix_.data),
                          .row_stride = Layout::offset(1, 0, matrix_.stride),
                          .column_stride = Layout::offset(0, 1, matrix_.stride),
                          .dtype = OperandTraits<Element>::kDType};
    return kSide == Side::kA ? Operand{view, matrix_.rows, matrix_.columns}
                             : Operand{view.transposed(), matrix_.columns, matrix_.rows};
  }

  repack::Packing packing() const { return {operand(), kMajor, false, 1, 1}; }

  bool is_copied() const {
    return kIsRearranged || (kMustBeAligned && !operand().is_aligned(kMajor));
  }

  Input matrix_;
};

}  // namespace cutlass_ext::device::detail
