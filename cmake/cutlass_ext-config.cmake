# Defines cutlass_ext::cutlass_ext. nvcc finds Thrust and cuRAND's device functions by itself.
if(TARGET cutlass_ext::cutlass_ext)
  return()
endif()
include("${CMAKE_CURRENT_LIST_DIR}/cutlass_ext-targets.cmake")

if(CMAKE_VERSION VERSION_LESS 3.25.2)  # Such as Debian 12's, which does not know nvcc's C++20.
  target_compile_options(cutlass_ext::cutlass_ext INTERFACE $<$<COMPILE_LANGUAGE:CUDA>:-std=c++20>)
else()
  target_compile_features(cutlass_ext::cutlass_ext INTERFACE cuda_std_20)
endif()
