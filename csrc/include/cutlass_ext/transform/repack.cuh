// Realigns, transposes or splits operands at the speed of memory.
#pragma once

#include "cutlass_ext/arch/copy.cuh"
#include "cutlass_ext/transform/repack_params.h"
#include "cutlass_ext/transform/split_float32.cuh"

namespace cutlass_ext::repack {

template <class Bits>
inline constexpr int kPerChunk = kChunkBytes / sizeof(Bits);

// Gathers 16 bytes, of which element `i` is `element(i)`.
template <class Bits, class Element>
CUTLASS_EXT_DEVICE uint4 make_chunk(Element element) {
  Bits elements[kPerChunk<Bits>];
#pragma unroll
  for (int i = 0; i < kPerChunk<Bits>; ++i) elements[i] = element(i);
  uint4 chunk;
  memcpy(&chunk, elements, sizeof(chunk));
  return chunk;
}

// Reads 16 bytes' worth of a line that has `remaining` elements left; zeros stand for the rest.
template <class Bits>
CUTLASS_EXT_DEVICE uint4 load_elements(const Bits* source, int64_t stride, int remaining) {
  return make_chunk<Bits>([&](int i) { return i < remaining ? source[i * stride] : Bits{0}; });
}

// The same in fewer loads, but each of its branches waits for memory by itself.
template <class Bits>
CUTLASS_EXT_DEVICE uint4 load_chunk(const Bits* source, int64_t stride, int remaining) {
  const auto address = reinterpret_cast<uintptr_t>(source);
  if (stride == 1 && remaining >= kPerChunk<Bits> && address % kChunkBytes == 0) {
    return *reinterpret_cast<const uint4*>(source);
  }
  if (sizeof(Bits) < 4 && stride == 1 &&
      remaining * static_cast<int64_t>(sizeof(Bits)) >= kChunkBytes + 4) {
    const auto* words = reinterpret_cast<const uint32_t*>(address - address % 4);
    const uint32_t shift = address % 4 * 8;
    return make_chunk<uint32_t>(
        [&](int i) { return __funnelshift_r(words[i], words[i + 1], shift); });
  }
  return load_elements(source, stride, remaining);
}

template <class Bits>
struct ChunkSource {
  const Bits* first;
  int remaining;
};

// The prefetches overlap the previous kernel, and spare the loads all but one wait for memory.
template <class Bits, int kCount>
CUTLASS_EXT_DEVICE void load_chunks(const ChunkSource<Bits> (&sources)[kCount], int64_t stride,
                                    uint4 (&chunks)[kCount]) {
#pragma unroll
  for (const auto& source : sources) {
    if (source.remaining > 0) arch::prefetch(source.first);
  }
  arch::await_previous_kernel();
#pragma unroll
  for (int i = 0; i < kCount; ++i) {
    chunks[i] = kCount == 1 ? load_elements(sources[i].first, stride, sources[i].remaining)
                            : load_chunk(sources[i].first, stride, sources[i].remaining);
  }
}

template <class Bits>
CUTLASS_EXT_DEVICE void store_chunk(const Job& job, BatchCoord batch, int line, int position,
                                    uint4 chunk) {
  if (line >= job.padded_lines || position >= job.padded_length) return;
  if (sizeof(Bits) != sizeof(float) || !job.splits) {
    *reinterpret_cast<uint4*>(job.destination.at<Bits>(batch, line, position)) = chunk;
    return;
  }
  uint32_t front[kFloat32Planes];
  uint32_t back[kFloat32Planes];
  split_float32(__uint_as_float(chunk.x), __uint_as_float(chunk.y), front);
  split_float32(__uint_as_float(chunk.z), __uint_as_float(chunk.w), back);
  const int first_line = line / kPlaneLines * kPlaneLines * kFloat32Planes + line % kPlaneLines;
#pragma unroll
  for (int plane = 0; plane < kFloat32Planes; ++plane) {
    auto* destination =
        job.destination.at<uint16_t>(batch, first_line + plane * kPlaneLines, position);
    *reinterpret_cast<uint2*>(destination) = {front[plane], back[plane]};
  }
}

struct Unit {
  BatchCoord batch;
  int down;
  int across;

  template <class Grid>
  static CUTLASS_EXT_DEVICE Unit of(const Grid& job, int index) {
    const auto [rows, across] = job.across.divide(index);
    const auto [batch, down] = job.down.divide(rows);
    const auto [outer, inner] = job.inner_batches.divide(batch);
    return {{outer, inner}, down, across};
  }
};

template <class Bits, int kCount>
CUTLASS_EXT_DEVICE void copy_lines(const Job& job, int block) {
  const int first = block * kCount * kThreads + static_cast<int>(threadIdx.x);
  Unit units[kCount];
  ChunkSource<Bits> sources[kCount];
#pragma unroll
  for (int i = 0; i < kCount; ++i) {
    units[i] = Unit::of(job, min(first + i * kThreads, job.units - 1));
    const int position = units[i].across * kPerChunk<Bits>;
    sources[i] = {job.source.at<const Bits>(units[i].batch, units[i].down, position),
                  units[i].down < job.lines ? job.length - position : 0};
  }
  uint4 chunks[kCount];
  load_chunks(sources, job.source.column_stride, chunks);
#pragma unroll
  for (int i = 0; i < kCount; ++i) {
    if (first + i * kThreads >= job.units) break;
    store_chunk<Bits>(job, units[i].batch, units[i].down, units[i].across * kPerChunk<Bits>,
                      chunks[i]);
  }
}

// The source is contiguous across the lines, so a tile turns in shared memory.
template <class Bits>
CUTLASS_EXT_DEVICE void transpose_tile(const Job& job, int block, uint4* tile) {
  constexpr int kChunksAcrossLines = kTileLines / kPerChunk<Bits>;
  constexpr int kChunksPerLine = kLineBytes / kChunkBytes;
  const Unit unit = Unit::of(job, block);
  const int first_line = unit.down * kTileLines;
  const int first_position = unit.across * kChunksPerLine * kPerChunk<Bits>;
  // The chunks that a warp gathers from lie in different banks.
  const auto slot = [&](int position, int chunk) {
    return &tile[position * kChunksAcrossLines + (chunk ^ (position / kPerChunk<Bits>))];
  };

  ChunkSource<Bits> sources[kChunksPerThread];
#pragma unroll
  for (int i = 0; i < kChunksPerThread; ++i) {
    const int index = static_cast<int>(threadIdx.x) + i * kThreads;
    const int position = first_position + index / kChunksAcrossLines;
    const int line = first_line + index % kChunksAcrossLines * kPerChunk<Bits>;
    sources[i] = {job.source.at<const Bits>(unit.batch, line, position),
                  position < job.length ? job.lines - line : 0};
  }
  uint4 chunks[kChunksPerThread];
  load_chunks(sources, 1, chunks);
#pragma unroll
  for (int i = 0; i < kChunksPerThread; ++i) {
    const int index = static_cast<int>(threadIdx.x) + i * kThreads;
    *slot(index / kChunksAcrossLines, index % kChunksAcrossLines) = chunks[i];
  }
  __syncthreads();
#pragma unroll
  for (int i = 0; i < kChunksPerThread; ++i) {
    const int index = static_cast<int>(threadIdx.x) + i * kThreads;
    const int line = index / kChunksPerLine;
    const int position = index % kChunksPerLine * kPerChunk<Bits>;
    const uint4 chunk = make_chunk<Bits>([&](int element) {
      return reinterpret_cast<const Bits*>(
          slot(position + element, line / kPerChunk<Bits>))[line % kPerChunk<Bits>];
    });
    store_chunk<Bits>(job, unit.batch, first_line + line, first_position + position, chunk);
  }
}

// `Bits` is an unsigned integer of the elements' size.
template <class Bits>
__global__ void __launch_bounds__(kThreads) repack_kernel(const __grid_constant__ Params params) {
  __shared__ uint4 tile[kChunksPerBlock];
  const bool is_first = static_cast<int>(blockIdx.x) < params.first_job_blocks;
  const Job& job = params.jobs[is_first ? 0 : 1];
  const int block = static_cast<int>(blockIdx.x) - (is_first ? 0 : params.first_job_blocks);
  if (job.transposes) {
    transpose_tile<Bits>(job, block, tile);
  } else if (job.is_small) {
    copy_lines<Bits, 1>(job, block);
  } else {
    copy_lines<Bits, kChunksPerThread>(job, block);
  }
}

}  // namespace cutlass_ext::repack
