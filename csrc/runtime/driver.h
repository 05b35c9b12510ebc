// The few things that the runtime asks of CUDA.
#pragma once

#include <cuda.h>
#include <cuda_runtime_api.h>

#include "runtime/device.h"
#include "runtime/gemm.h"

namespace cutlass_ext::runtime {

// The current device, which must have the given index.
const Device& current_device(int index);

struct LaunchShape {
  dim3 grid;
  int threads = 0;
  int shared_bytes = 0;
  dim3 cluster{1, 1, 1};
};

class Queue {
 public:
  // A kernel that starts early waits on whichever multiprocessors are free, reserved ones too.
  explicit Queue(const Context& context)
      : index_(context.device),
        device_(current_device(context.device)),
        stream_(context.stream),
        may_start_early_(context.reserved_sms == 0) {}

  const Device& device() const { return device_; }

  // `entry` is a kernel with the one argument `params`, which waits for the previous kernel itself.
  void launch(const void* entry, const LaunchShape& shape, const void* params) const;

 private:
  int index_;
  const Device& device_;
  cudaStream_t stream_;
  bool may_start_early_;
};

// A batch of matrices whose rows are contiguous. TMA also needs them 16-byte aligned.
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
