# The extension module. Outside a wheel, this folder of the build is ready for PYTHONPATH.
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)

set(package ${CMAKE_CURRENT_BINARY_DIR}/avkern)
file(GLOB sources CONFIGURE_DEPENDS native/*.c)
add_library(avkern_python MODULE ${sources})
target_compile_definitions(avkern_python PRIVATE Py_LIMITED_API=0x030A0000)
target_link_libraries(avkern_python PRIVATE avkern_static Python::Module)
# Hides the library from any other copy of it in the process.
target_link_options(avkern_python PRIVATE LINKER:--exclude-libs,ALL LINKER:--as-needed)
set_target_properties(avkern_python PROPERTIES PREFIX "" OUTPUT_NAME _native SUFFIX .abi3.so
                                               LIBRARY_OUTPUT_DIRECTORY ${package} LINKER_LANGUAGE C)

if(SKBUILD)
  install(TARGETS avkern_python DESTINATION avkern)
else()
  file(MAKE_DIRECTORY ${package})
  file(GLOB entries CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/avkern avkern/*)
  list(REMOVE_ITEM entries __pycache__)
  foreach(entry ${entries})
    file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/avkern/${entry} ${package}/${entry} SYMBOLIC)
  endforeach()
endif()
