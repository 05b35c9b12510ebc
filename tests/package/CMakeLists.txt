# A project of its own, so that it sees only what is installed. scripts/test_package builds it.
cmake_minimum_required(VERSION 3.25)
project(cutlass_ext_package_test LANGUAGES CUDA)

add_compile_options(--Werror=all-warnings -Xcompiler=-Wall,-Wextra,-Werror)
add_subdirectory(../../examples/cpp example)

find_package(cutlass_ext REQUIRED)
add_executable(device_gemm_test device_gemm_test.cu)
target_link_libraries(device_gemm_test PRIVATE cutlass_ext::cutlass_ext)

install(TARGETS custom_epilogue device_gemm_test DESTINATION .)
