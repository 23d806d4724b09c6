file(GLOB_RECURSE cuda_sources CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/*.c ${CMAKE_CURRENT_LIST_DIR}/*.cu)
avk_add_part(cuda ${cuda_sources})
target_include_directories(avkern_cuda SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
# C++20 is a flag, since CMAKE_CUDA_STANDARD can ask nvcc for it only from CMake 3.25.2 on.
# Without exceptions and guarded statics, the kernels' host code needs no C++ runtime.
target_compile_options(avkern_cuda PRIVATE
  "$<$<COMPILE_LANGUAGE:CUDA>:-std=c++20;--expt-relaxed-constexpr;-Xfatbin=-compress-all;-Xcompiler=-fno-exceptions,-fno-threadsafe-statics>")
list(APPEND avk_dependencies CUDA::cudart_static)
