if(NOT CUTLASS_EXT_CUDA)
  return()
endif()

# The table is spread over several units so that it compiles in parallel.
set(units 8)
set(sources auxiliary.cu packed.cu quantized.cu)
math(EXPR last_unit "${units} - 1")
foreach(unit RANGE ${last_unit})
  file(CONFIGURE OUTPUT unit_${unit}.cu
    CONTENT "#define CUTLASS_EXT_UNIT ${unit}\n#include \"kernels/table_unit.cu\"\n")
  list(APPEND sources ${CMAKE_CURRENT_BINARY_DIR}/unit_${unit}.cu)
endforeach()

add_library(cutlass_ext_kernels STATIC ${sources})
target_include_directories(cutlass_ext_kernels PUBLIC ..)
target_link_libraries(cutlass_ext_kernels PUBLIC cutlass_ext_headers)
target_compile_definitions(cutlass_ext_kernels
  PUBLIC CUTLASS_EXT_UNITS=${units}
  PRIVATE $<$<BOOL:${CUTLASS_EXT_DEBUG}>:CUTLASS_EXT_DEBUG>)
target_compile_options(cutlass_ext_kernels PRIVATE -Xptxas=--warn-on-spills,--warn-on-local-memory-usage)
if(CUTLASS_EXT_STRICT)
  set_target_properties(cutlass_ext_kernels PROPERTIES
    CUDA_COMPILER_LAUNCHER ${CMAKE_CURRENT_SOURCE_DIR}/strict_nvcc)
endif()
