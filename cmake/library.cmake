# The library: one set of objects, linked as avkern (shared) and avkern_static.

set(avk_objects "")
if(WIN32)
  set(avk_system windows)
  set(avk_dependencies "")
else()
  set(avk_system posix)
  set(avk_dependencies Threads::Threads ${CMAKE_DL_LIBS} m)
endif()

# Adds sources to the library, as the object library avkern_<name>.
function(avk_add_part name)
  add_library(avkern_${name} OBJECT ${ARGN})
  target_include_directories(avkern_${name} PRIVATE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
  target_compile_definitions(avkern_${name} PRIVATE $<$<PLATFORM_ID:Windows>:AVK_BUILDING>)
  set(avk_objects ${avk_objects} $<TARGET_OBJECTS:avkern_${name}> PARENT_SCOPE)
endfunction()

file(GLOB core_sources CONFIGURE_DEPENDS core/*.c core/ops/*.c)
avk_add_part(core ${core_sources} core/os/${avk_system}.c)

include(backends/cpu/backend.cmake)
if(AVK_WITH_CUDA)
  include(backends/cuda/backend.cmake)
  set_property(SOURCE core/context.c APPEND PROPERTY COMPILE_DEFINITIONS AVK_WITH_CUDA)
endif()
if(AVK_WITH_OPENCL)
  include(backends/opencl/backend.cmake)
  set_property(SOURCE core/context.c core/opencl.c APPEND PROPERTY COMPILE_DEFINITIONS AVK_WITH_OPENCL)
endif()

add_library(avkern SHARED ${avk_objects})
add_library(avkern_static STATIC ${avk_objects})
foreach(library avkern avkern_static)
  add_library(avkern::${library} ALIAS ${library})
  set_target_properties(${library} PROPERTIES OUTPUT_NAME avkern LINKER_LANGUAGE C)
  target_link_libraries(${library} PRIVATE ${avk_dependencies})
  target_include_directories(${library} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                               $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
endforeach()

set_target_properties(avkern PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})
if(WIN32)
  # MSVC's linker reads this import library too.
  set_target_properties(avkern PROPERTIES PREFIX "" IMPORT_PREFIX "" IMPORT_SUFFIX .lib)
elseif(NOT APPLE)
  # The library stays loaded once opened: OpenMP's threads and the fork handler outlive a dlclose.
  set(export_map ${PROJECT_SOURCE_DIR}/cmake/exports.map)
  target_link_options(avkern PRIVATE LINKER:--version-script=${export_map} LINKER:-z,nodelete LINKER:--as-needed)
  set_target_properties(avkern PROPERTIES LINK_DEPENDS ${export_map})
endif()
