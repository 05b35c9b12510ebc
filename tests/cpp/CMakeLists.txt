# An installed GoogleTest is used if there is one.
include(FetchContent)
FetchContent_Declare(googletest
  GIT_REPOSITORY https://github.com/google/googletest.git
  GIT_TAG v1.15.2
  GIT_SHALLOW ON
  SYSTEM
  FIND_PACKAGE_ARGS NAMES GTest)
FetchContent_MakeAvailable(googletest)
include(GoogleTest)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(cutlass_ext_host_tests ${sources})
target_link_libraries(cutlass_ext_host_tests PRIVATE
  cutlass_ext_headers cutlass_ext_planner GTest::gtest_main)
gtest_discover_tests(cutlass_ext_host_tests)
