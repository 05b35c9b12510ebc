// The tiles that a device-level GEMM can have, and the shared memory that they take.
#pragma once

#include <algorithm>
#include <bit>

#include "cutlass_ext/device/status.h"
#include "cutlass_ext/gemm/tiled/params.h"

namespace cutlass_ext::device {

// The part of the result that one block computes.
template <int kRowsValue, int kColumnsValue>
struct Tile {
  static constexpr int kRows = kRowsValue;
  static constexpr int kColumns = kColumnsValue;
};

constexpr bool is_valid_tile(Arithmetic arithmetic, int rows, int columns) {
  const auto is_power_of_two_in = [](int size, int least, int most) {
    return size >= least && size <= most && std::has_single_bit(static_cast<unsigned>(size));
  };
  if (!is_power_of_two_in(rows, 32, 128) || !is_power_of_two_in(columns, 16, 256)) return false;
  const tiled::Geometry geometry{{arithmetic, Schedule::kTiled, rows, columns}};
  // The loader cannot copy longer lines.
  if (geometry.shape.element_bytes() >= 4 && columns > 128) return false;
  if (geometry.uses_fma()) return true;
  // Warps that share K each need one of the tensor cores' four steps through a stage.
  return geometry.k_warps() <= 4;
}

// A device's shared memory, in bytes.
struct SharedMemory {
  int per_sm = 0;
  int per_block = 0;
  int reserved_per_block = 0;

  Status read_current_device() {
    int device = 0;
    cudaError_t error = cudaGetDevice(&device);
    const auto read = [&](int& value, cudaDeviceAttr attribute) {
      if (error == cudaSuccess) error = cudaDeviceGetAttribute(&value, attribute, device);
    };
    read(per_sm, cudaDevAttrMaxSharedMemoryPerMultiprocessor);
    read(per_block, cudaDevAttrMaxSharedMemoryPerBlockOptin);
    read(reserved_per_block, cudaDevAttrReservedSharedMemoryPerBlock);
    return Status::of(error, "query the device");
  }
};

// It does not depend on the problem, so threads that set a kernel's limit all set the same one.
struct Staging {
  int stages = 0;
  int shared_bytes = 0;

  // As many stages as fit beside the other blocks of a multiprocessor.
  Status fit(const tiled::Geometry& geometry, int stage_bytes, const SharedMemory& memory) {
    const int share = memory.per_sm / geometry.max_blocks_per_sm() - memory.reserved_per_block;
    stages = std::clamp(std::min(share, memory.per_block) / stage_bytes, 2, geometry.max_stages());
    shared_bytes = std::max(stages * stage_bytes, geometry.sums_bytes());
    if (shared_bytes <= memory.per_block) return {};
    return {Status::kTileTooLarge, "the tile needs " + std::to_string(shared_bytes) +
                                       " bytes of shared memory, but the device gives a block " +
                                       std::to_string(memory.per_block) + "; use a smaller tile"};
  }
};

}  // namespace cutlass_ext::device
