add_library(cutlass_ext_planner STATIC
  candidates.cpp candidates_batched.cpp candidates_hopper.cpp cost_batched.cpp cost_direct.cpp
  cost_hopper.cpp cost_model.cpp cost_thin.cpp cost_shallow.cpp cost_tiled.cpp
  cost_widening.cpp describe.cpp planner.cpp)
target_include_directories(cutlass_ext_planner PUBLIC ..)
target_link_libraries(cutlass_ext_planner PUBLIC cutlass_ext_headers)

if(CUTLASS_EXT_CUDA)
  add_library(cutlass_ext_runtime STATIC
    activation_backward.cpp driver.cpp gemm.cpp launch.cpp launch_hopper.cpp packed.cpp
    quantized.cpp signature.cpp)
  target_link_libraries(cutlass_ext_runtime PUBLIC
    cutlass_ext_planner cutlass_ext_kernels CUDA::cudart_static)
endif()
