// Shapes and dtypes without data, for torch.compile and torch.export.
#include <ATen/EmptyTensor.h>

#include "ops/backend.h"

namespace cutlass_ext::ops {
namespace {

struct MetaBackend {
  static Tensor empty(c10::SymIntArrayRef sizes, at::ScalarType dtype, at::Device device) {
    return at::detail::empty_symint_meta(sizes, dtype, at::kStrided, device, false, std::nullopt);
  }

  static void run(const Call& /*call*/) {}
};

}  // namespace

TORCH_LIBRARY_IMPL(cutlass_ext, Meta, library) { Kernels<MetaBackend>::add_to(library); }

}  // namespace cutlass_ext::ops
