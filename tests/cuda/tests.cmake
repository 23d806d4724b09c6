# The stand-in for NVIDIA's driver, in a folder of its own, and the program that launches on it.
add_library(avkern_stand_in SHARED cuda/cards.c cuda/fatbin.c cuda/kernels.c cuda/memory.c)
target_include_directories(avkern_stand_in PRIVATE ${PROJECT_SOURCE_DIR})
target_include_directories(avkern_stand_in SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
target_link_libraries(avkern_stand_in PRIVATE ${CMAKE_DL_LIBS})
set(stand_in_dir ${PROJECT_BINARY_DIR}/lib/stand_in)
set_target_properties(avkern_stand_in PROPERTIES C_VISIBILITY_PRESET default
  LIBRARY_OUTPUT_DIRECTORY ${stand_in_dir} RUNTIME_OUTPUT_DIRECTORY ${stand_in_dir}
  ARCHIVE_OUTPUT_DIRECTORY ${stand_in_dir})
if(WIN32)
  set_target_properties(avkern_stand_in PROPERTIES PREFIX "" OUTPUT_NAME nvcuda)
  target_link_options(avkern_stand_in PRIVATE -static)
else()
  set_target_properties(avkern_stand_in PROPERTIES OUTPUT_NAME cuda SOVERSION 1)
endif()

add_executable(avkern-launches cuda/launches_main.c)
target_link_libraries(avkern-launches PRIVATE avkern_kit)
add_dependencies(avkern-launches avkern_stand_in)
