file(GLOB_RECURSE opencl_sources CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/*.c)
file(GLOB_RECURSE opencl_programs CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/*.cl)
set(opencl_embedded ${PROJECT_BINARY_DIR}/opencl_sources.c)
add_custom_command(
  OUTPUT ${opencl_embedded}
  COMMAND ${CMAKE_COMMAND} "-DFILES=${opencl_programs}" -DROOT=${CMAKE_CURRENT_LIST_DIR}
          -DOUTPUT=${opencl_embedded} -P ${CMAKE_CURRENT_LIST_DIR}/embed.cmake
  DEPENDS ${opencl_programs} ${CMAKE_CURRENT_LIST_DIR}/embed.cmake
  VERBATIM)
avk_add_part(opencl ${opencl_sources} ${opencl_embedded})
target_include_directories(avkern_opencl SYSTEM PRIVATE ${AVK_OPENCL_HEADERS})
