// The few things that the runtime asks of CUDA.
#pragma once

#include <cuda.h>
#include <cuda_runtime_api.h>

#include "runtime/device.h"
#include "runtime/plan.h"

namespace cutlass_ext::runtime {

// The current device, which must have the given index.
const Device& current_device(int index);

struct LaunchShape {
  dim3 grid;
  int threads = 0;
  int shared_bytes = 0;
  dim3 cluster{1, 1, 1};
};

struct Queue {
  int device;
  cudaStream_t stream;
  // A kernel that starts early waits on whichever multiprocessors are free, reserved ones too.
  bool may_start_early;

  // `entry` is a kernel with the one argument `params`, which calls await_previous_kernel().
  void launch(const void* entry, const LaunchShape& shape, const void* params) const;
};

// A batch of matrices whose rows are contiguous and 16-byte aligned.
struct MappedTensor {
  TensorView view;
  int64_t rows;
  int columns;
  int outer_batches;
  int inner_batches;
};

// A box's rows lie `pitch_bytes` apart in shared memory, and are swizzled as wide as that.
struct Box {
  int rows;
  int columns;
  int pitch_bytes;
};

// With `rounds_to_tf32`, loads round float32 to nearest.
CUtensorMap make_tensor_map(const MappedTensor& tensor, Box box, bool rounds_to_tf32 = false);

}  // namespace cutlass_ext::runtime
