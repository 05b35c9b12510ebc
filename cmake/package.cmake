# Installs what find_package(cutlass_ext) finds. The wheel takes only the component `operators`.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

file(STRINGS pyproject.toml version REGEX "^version = ")
string(REGEX MATCH "[0-9][0-9.]*[0-9]" version "${version}")
set(version_file ${PROJECT_BINARY_DIR}/cutlass_ext-config-version.cmake)
write_basic_package_version_file(${version_file}
  VERSION ${version} COMPATIBILITY SameMinorVersion ARCH_INDEPENDENT)

set(config_directory ${CMAKE_INSTALL_DATADIR}/cmake/cutlass_ext)
set_target_properties(cutlass_ext_headers PROPERTIES EXPORT_NAME cutlass_ext)
install(TARGETS cutlass_ext_headers EXPORT cutlass_ext-targets
  INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY csrc/include/ DESTINATION ${CMAKE_INSTALL_INCLUDEDIR} COMPONENT headers)
install(EXPORT cutlass_ext-targets NAMESPACE cutlass_ext::
  DESTINATION ${config_directory} COMPONENT headers)
install(FILES cmake/cutlass_ext-config.cmake ${version_file}
  DESTINATION ${config_directory} COMPONENT headers)
