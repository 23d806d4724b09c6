# cmake --install: headers, both libraries, the CMake package and avkern.pc.
include(CMakePackageConfigHelpers)

set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME library)
set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/avkern)
install(DIRECTORY include/avkern TYPE INCLUDE)
install(TARGETS avkern EXPORT avkern-shared)
install(TARGETS avkern_static EXPORT avkern-static)
install(EXPORT avkern-shared NAMESPACE avkern:: DESTINATION ${package_dir})
install(EXPORT avkern-static NAMESPACE avkern:: DESTINATION ${package_dir})

configure_file(cmake/avkern-config.cmake.in avkern-config.cmake @ONLY)
write_basic_package_version_file(avkern-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/avkern-config.cmake ${PROJECT_BINARY_DIR}/avkern-config-version.cmake
        DESTINATION ${package_dir})

if(AVK_NOTICES)
  install(DIRECTORY ${AVK_NOTICES}/ DESTINATION ${CMAKE_INSTALL_DOCDIR}/notices)
endif()

if(NOT WIN32)
  set(private_libs "-lpthread -ldl -lm")
endif()
if(AVK_WITH_OPENMP)
  string(PREPEND private_libs "${OpenMP_C_FLAGS} ")
endif()
# Relative to the file itself, so that --prefix and a moved installation both work.
file(RELATIVE_PATH pc_to_include ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/avkern.pc.in avkern.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/avkern.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
