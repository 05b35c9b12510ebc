# The operator library. It uses PyTorch's C++ API alone, so it serves any Python version.
# find_package(Torch) would override the CUDA architectures and flags, hence the explicit paths.
add_library(cutlass_ext_ops MODULE
  activation_backward.cpp
  autocast.cpp
  autograd.cpp
  backward_node.cpp
  check_dtypes.cpp
  check_shapes.cpp
  complex.cpp
  cpu.cpp
  derivatives.cpp
  layouts.cpp
  lazy_views.cpp
  library.cpp
  meta.cpp
  mutation.cpp
  overlap.cpp
  packed.cpp
  pieces.cpp
  quantized.cpp)
set_target_properties(cutlass_ext_ops PROPERTIES PREFIX "" OUTPUT_NAME _ops)
# On every file, so that all are recompiled for another PyTorch, however old its headers look.
target_compile_definitions(cutlass_ext_ops PRIVATE
  CUTLASS_EXT_TORCH_VERSION="${CUTLASS_EXT_TORCH_VERSION}")

target_include_directories(cutlass_ext_ops PRIVATE "${PROJECT_SOURCE_DIR}/csrc")
target_include_directories(cutlass_ext_ops SYSTEM PRIVATE
  "${CUTLASS_EXT_TORCH_DIR}/include" "${CUTLASS_EXT_TORCH_DIR}/include/torch/csrc/api/include")
# Parsing PyTorch's headers is most of each file's compile time.
target_precompile_headers(cutlass_ext_ops PRIVATE <ATen/core/Tensor.h> <torch/library.h>)
target_link_directories(cutlass_ext_ops PRIVATE "${CUTLASS_EXT_TORCH_DIR}/lib")
target_link_libraries(cutlass_ext_ops PRIVATE cutlass_ext_headers c10 torch_cpu)
target_link_options(cutlass_ext_ops PRIVATE LINKER:--no-undefined LINKER:--exclude-libs,ALL)

if(CUTLASS_EXT_CUDA)
  target_sources(cutlass_ext_ops PRIVATE cuda.cpp relu_mask.cpp lowering.cpp packed_cuda.cpp
    quantized_cuda.cpp)
  target_link_libraries(cutlass_ext_ops PRIVATE cutlass_ext_runtime c10_cuda torch_cuda)
endif()

install(TARGETS cutlass_ext_ops LIBRARY DESTINATION . COMPONENT operators)
