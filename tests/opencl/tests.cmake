# Two stand-ins for the OpenCL loader, each in a folder of its own beside the library: the mock, and
# one without any function.
find_library(AVK_OPENCL_LOADER libOpenCL.so.1)
foreach(kind mock empty)
  add_library(avkern_${kind}_loader SHARED ${CMAKE_CURRENT_LIST_DIR}/${kind}_loader.c)
  set_target_properties(avkern_${kind}_loader PROPERTIES
    OUTPUT_NAME OpenCL SOVERSION 1 C_VISIBILITY_PRESET default
    LIBRARY_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/${kind})
  add_dependencies(avkern-tests avkern_${kind}_loader)
endforeach()
target_include_directories(avkern_mock_loader PRIVATE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
target_compile_definitions(avkern_mock_loader PRIVATE REAL_LOADER="${AVK_OPENCL_LOADER}")
target_link_libraries(avkern_mock_loader PRIVATE ${CMAKE_DL_LIBS})
foreach(target avkern_mock_loader avkern-tests)
  target_include_directories(${target} SYSTEM PRIVATE ${AVK_OPENCL_HEADERS})
endforeach()
