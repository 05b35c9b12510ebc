cmake_minimum_required(VERSION 3.25)
set(CMAKE_CUDA_ARCHITECTURES native CACHE STRING "The GPUs to build for")
project(custom_epilogue LANGUAGES CUDA)

find_package(cutlass_ext 0.1 REQUIRED)
add_executable(custom_epilogue custom_epilogue.cu)
target_link_libraries(custom_epilogue PRIVATE cutlass_ext::cutlass_ext)
