include(CMakePackageConfigHelpers)

file(RELATIVE_PATH libraries_from_command ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_target_properties(tenon_command PROPERTIES INSTALL_RPATH $ORIGIN/${libraries_from_command})

install(TARGETS tenon tenon_static EXPORT TenonTargets)
install(TARGETS tenon_command)
install(FILES machines/h100.tenon DESTINATION ${CMAKE_INSTALL_LIBDIR}/tenon-machines)
install(DIRECTORY include/tenon TYPE INCLUDE)
if(TARGET tenon_cuda)
  install(TARGETS tenon_cuda LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
endif()

set(package_directory ${CMAKE_INSTALL_LIBDIR}/cmake/Tenon)
install(EXPORT TenonTargets NAMESPACE Tenon:: DESTINATION ${package_directory})
if(TARGET tenon_distributed)
  install(TARGETS tenon_distributed EXPORT TenonDistributedTargets)
  install(EXPORT TenonDistributedTargets NAMESPACE Tenon:: DESTINATION ${package_directory})
endif()
# Every release keeps working for programs written against an earlier one.
write_basic_package_version_file(TenonConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES cmake/TenonConfig.cmake ${PROJECT_BINARY_DIR}/TenonConfigVersion.cmake
  DESTINATION ${package_directory})

# Paths relative to the file itself survive `cmake --install --prefix` and moving the tree.
file(RELATIVE_PATH headers_from_libraries
  ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/tenon.pc.in tenon.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/tenon.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
