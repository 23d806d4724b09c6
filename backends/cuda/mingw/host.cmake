# The .cu files for Windows. nvcc refuses MinGW, so clang compiles each file's host side, around the
# fatbin that nvcc made of it in a build for Linux (AVK_CUDA_FATBINS).
find_program(AVK_CUDA_CLANG clang++-19 REQUIRED DOC "clang++ 19, for the host side of .cu files")

# clang wants a toolkit's folders, and reads only its headers.
set(toolkit ${PROJECT_BINARY_DIR}/cuda-toolkit)
list(GET CUDAToolkit_INCLUDE_DIRS 0 cuda_headers)
file(MAKE_DIRECTORY ${toolkit}/bin)
file(CREATE_LINK ${cuda_headers} ${toolkit}/include SYMBOLIC)

execute_process(COMMAND ${CMAKE_C_COMPILER} -print-file-name=include/c++ OUTPUT_VARIABLE cxx_headers
                OUTPUT_STRIP_TRAILING_WHITESPACE)
execute_process(COMMAND ${CMAKE_C_COMPILER} -print-sysroot OUTPUT_VARIABLE sysroot
                OUTPUT_STRIP_TRAILING_WHITESPACE)
if(NOT EXISTS ${cxx_headers}/type_traits)
  message(FATAL_ERROR "AVK_CUDA_FATBINS needs MinGW's C++ headers (conda-forge: gxx_impl_win-64)")
endif()

set(host_flags
  -x cuda --cuda-host-only --target=x86_64-w64-mingw32 --cuda-path=${toolkit} -nocudalib
  -std=c++20 -O2 -DNDEBUG -fno-exceptions -fno-threadsafe-statics
  -Wno-unknown-cuda-version -Wno-unknown-attributes
  # tests/cuda/parameters.py reads the kernels' parameter types.
  -gdwarf-4 -fstandalone-debug
  # From version 18 on, clang writes more of a template's parameters into a name than nvcc does.
  -fclang-abi-compat=17
  # MinGW's inline definitions of C's functions clash with CUDA's.
  -D__CRT__NO_INLINE
  -nostdlibinc -stdlib++-isystem${cxx_headers} -stdlib++-isystem${cxx_headers}/x86_64-w64-mingw32
  -stdlib++-isystem${cxx_headers}/backward -idirafter${sysroot}/usr/include
  -I${CMAKE_CURRENT_LIST_DIR}/include -I${PROJECT_SOURCE_DIR} -I${PROJECT_SOURCE_DIR}/include
  -include ${CMAKE_CURRENT_LIST_DIR}/include/intrinsics.h -include ${cuda_registration})

file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/cuda-host)
set(host_objects "")
foreach(source ${cuda_kernels})
  avk_fatbin_of(${source} ${AVK_CUDA_FATBINS} fatbin)
  cmake_path(GET fatbin STEM LAST_ONLY name)
  set(object ${PROJECT_BINARY_DIR}/cuda-host/${name}.obj)
  add_custom_command(OUTPUT ${object} DEPENDS ${source} ${fatbin} DEPFILE ${object}.d VERBATIM
                     COMMENT "Building the host side of ${name}"
                     COMMAND ${AVK_CUDA_CLANG} ${host_flags} -MD -MF ${object}.d -o ${object}
                             -Xclang -fcuda-include-gpubinary -Xclang ${fatbin} -c ${source})
  list(APPEND host_objects ${object})
endforeach()
# One target builds them, before either library takes them.
add_custom_target(avkern_cuda_host DEPENDS ${host_objects})
add_dependencies(avkern_cuda avkern_cuda_host)
list(APPEND avk_objects ${host_objects})
