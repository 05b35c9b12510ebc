// Describes the copy of an operand into a form that the Hopper or the tiled kernel can read.
#pragma once

#include "cutlass_ext/fast_divisor.h"
#include "cutlass_ext/gemm/kernel_shape.h"
#include "cutlass_ext/layout/operand.h"

namespace cutlass_ext::repack {

inline constexpr int kThreads = 256;
inline constexpr int kChunksPerThread = 4;
inline constexpr int kChunksPerBlock = kThreads * kChunksPerThread;
inline constexpr int kSmallJobElements = 1 << 20;
inline constexpr int kTileLines = 128;  // A transposed tile gives this many lines of 128 bytes.
inline constexpr int kPlaneLines = kLineBytes / sizeof(float);

// The copy of an operand whose lines run in direction `major`. What the operand broadcasts is
// stored once. With `splits`, every 32 lines of float32 become three planes of 32 bfloat16 lines.
struct Packing {
  TensorView source;  // [lines, length]
  Major major = Major::kDepth;
  bool splits = false;
  int lines = 0;
  int length = 0;
  int outer_batches = 0;
  int inner_batches = 0;

  Packing() = default;

  Packing(const Operand& operand, Major line_direction, bool split_float32, int outer, int inner)
      : source(operand.lines(line_direction)),
        major(line_direction),
        splits(split_float32),
        lines(source.row_stride == 0 && !splits ? 1 : operand.line_count(major)),
        length(operand.line_length(major)),
        outer_batches(source.outer_stride == 0 ? 1 : outer),
        inner_batches(source.inner_stride == 0 ? 1 : inner) {}

  bool transposes() const {
    return source.row_stride == 1 && source.column_stride != 1 && lines > 1 && length > 1;
  }
  DType dtype() const { return splits ? DType::kBFloat16 : source.dtype; }

  // Zeros fill the last stage of K and the last chunk of a line, so that no box leaves the copy.
  int padded_lines() const {
    const bool pads = splits || (major == Major::kRows && lines > stage_depth());
    return pads ? round_up(lines, stage_depth()) : lines;
  }
  int padded_length() const {
    const bool pads = major == Major::kDepth && length > stage_depth();
    return round_up(length, pads ? stage_depth() : kChunkBytes / size_of(dtype()));
  }
  int stage_depth() const { return kLineBytes / size_of(source.dtype); }
  int64_t packed_lines() const { return int64_t{padded_lines()} * (splits ? kFloat32Planes : 1); }

  // Long lines start on a cache line, where TMA reads them fastest.
  int64_t pitch_bytes() const {
    const int64_t bytes = int64_t{padded_length()} * size_of(dtype());
    return round_up(bytes, bytes > int64_t{2} * kLineBytes ? kLineBytes : kChunkBytes);
  }

  int64_t bytes() const { return pitch_bytes() * packed_lines() * outer_batches * inner_batches; }

  // The copy at `data`, as a view whose rows are its lines.
  TensorView packed(void* data) const {
    const int64_t pitch = pitch_bytes() / size_of(dtype());
    const int64_t batch = pitch * packed_lines();
    return {data,
            packed_lines() > 1 ? pitch : 0,
            1,
            outer_batches > 1 ? batch * inner_batches : 0,
            inner_batches > 1 ? batch : 0,
            dtype()};
  }
};

// The work is a grid of [batches, down, across] units: tiles if transposing, otherwise chunks.
struct Job {
  TensorView source;
  TensorView destination;
  int lines = 0;
  int padded_lines = 0;
  int length = 0;
  int padded_length = 0;
  bool splits = false;
  bool transposes = false;
  FastDivisor across;
  FastDivisor down;
  FastDivisor inner_batches;
  int units = 0;
  bool is_small = false;  // Bound by latency, so that each thread takes one chunk.

  Job() = default;

  Job(const Packing& packing, void* data)
      : source(packing.source),
        destination(packing.packed(data)),
        lines(packing.lines),
        padded_lines(packing.padded_lines()),
        length(packing.length),
        padded_length(packing.padded_length()),
        splits(packing.splits),
        transposes(packing.transposes()),
        across(ceil_div(padded_length,
                        (transposes ? kLineBytes : kChunkBytes) / size_of(source.dtype))),
        down(ceil_div(padded_lines, transposes ? kTileLines : 1)),
        inner_batches(packing.inner_batches),
        units(across.value() * down.value() * packing.inner_batches * packing.outer_batches),
        is_small(units <= kSmallJobElements / (kChunkBytes / size_of(source.dtype))) {}

  int blocks() const {
    return transposes ? units : ceil_div(units, is_small ? kThreads : kChunksPerBlock);
  }
};

// Both operands share one launch.
struct Params {
  Job jobs[2];
  int first_job_blocks = 0;
};

}  // namespace cutlass_ext::repack
