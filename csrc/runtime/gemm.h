// The runtime's entry points: plan a problem and launch it. Nothing here knows PyTorch.
// Failures are thrown as std::runtime_error.
#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "cutlass_ext/gemm/problem.h"
#include "cutlass_ext/transform/activation_backward_params.h"

namespace cutlass_ext::runtime {

struct Context {
  int device = 0;  // The current device.
  cudaStream_t stream = nullptr;
  int reserved_sms = 0;  // Multiprocessors that persistent kernels leave to other work.
  // Called at most once a product. The memory is 256-byte aligned and may be reused by later
  // work on `stream` as soon as the call returns.
  std::function<void*(size_t bytes)> allocate_scratch;
};

// Enqueues the product. `candidate` indexes describe_candidates() and overrides the planner.
void gemm(const Problem& problem, const Context& context, std::optional<int64_t> candidate = {});

// Whether a layer's product should write its `relu_mask`, for a gated product in backward. Without
// this, a problem with a mask may have no plan.
bool should_mask(const Problem& layer, const Context& context);

// Enqueues the pass over a layer's gradient. It chooses `slice_rows`; `sums` is one row.
void backward_through_epilogue(activation_backward::Params params, const Context& context);

// The planner's choice as a JSON object.
std::string describe_plan(const Problem& problem, const Context& context);

// Every plan that can run the problem, cheapest first, as JSON objects.
std::vector<std::string> describe_candidates(const Problem& problem, const Context& context);

// The names of the table's kernels that the device can run.
std::vector<std::string> kernel_names(int device);

}  // namespace cutlass_ext::runtime
