# setup.py configures this to build the operators. The host tests need neither PyTorch nor CUDA:
#   cmake -B build/tests -DCUTLASS_EXT_TESTS=ON
# Nor does the package of headers, which installs without a build:
#   cmake -B build/package && cmake --install build/package --prefix <prefix>
cmake_minimum_required(VERSION 3.25)
project(cutlass_ext LANGUAGES CXX)

option(CUTLASS_EXT_CUDA "Build the CUDA kernels" OFF)
option(CUTLASS_EXT_TESTS "Build the host tests" OFF)
option(CUTLASS_EXT_STRICT "Fail on warnings, register spills and serialised wgmma" OFF)
option(CUTLASS_EXT_DEBUG "Trap when a barrier wait does not end" OFF)
set(CUTLASS_EXT_TORCH_DIR "" CACHE PATH "The torch package to build the operators against")
set(CUTLASS_EXT_TORCH_VERSION "" CACHE STRING "That package's torch.__version__")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_CUDA_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
add_compile_options(
  "$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Wno-missing-field-initializers>"
  "$<$<AND:$<COMPILE_LANGUAGE:CXX>,$<BOOL:${CUTLASS_EXT_STRICT}>>:-Werror>")

if(CUTLASS_EXT_CUDA)
  set(CMAKE_CUDA_ARCHITECTURES 90a-real CACHE STRING "The GPUs to build for")
  if(CMAKE_CUDA_ARCHITECTURES MATCHES "(^|;)[56][0-9](-|;|$)")
    message(FATAL_ERROR "The kernels need compute capability 7.0 or later, but the build is for "
      "${CMAKE_CUDA_ARCHITECTURES}. Set TORCH_CUDA_ARCH_LIST to later GPUs.")
  endif()
  enable_language(CUDA)
  find_package(CUDAToolkit REQUIRED)
  set(CMAKE_CUDA_STANDARD 20)
  set(CMAKE_CUDA_EXTENSIONS OFF)
  set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)  # Debian 12's CMake does not know it.
endif()

add_library(cutlass_ext_headers INTERFACE)
target_include_directories(cutlass_ext_headers INTERFACE
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/csrc/include>)
include(cmake/package.cmake)

add_subdirectory(csrc/kernels)
add_subdirectory(csrc/runtime)
if(CUTLASS_EXT_TORCH_DIR)
  add_subdirectory(csrc/ops)
endif()
if(CUTLASS_EXT_TESTS)
  enable_testing()
  add_subdirectory(tests/cpp)
endif()
