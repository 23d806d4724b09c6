# The CUDA backend. It links neither NVIDIA's runtime nor C++'s.
set(cuda_dir ${CMAKE_CURRENT_LIST_DIR})
file(GLOB_RECURSE cuda_glue CONFIGURE_DEPENDS ${cuda_dir}/*.c)
file(GLOB_RECURSE cuda_kernels CONFIGURE_DEPENDS ${cuda_dir}/*.cu)
set(cuda_registration ${cuda_dir}/runtime/registration.cuh)

avk_add_part(cuda ${cuda_glue})
target_include_directories(avkern_cuda SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})

# Where a .cu file's device code lies in a folder of fatbins.
function(avk_fatbin_of source folder result)
  file(RELATIVE_PATH name ${cuda_dir} ${source})
  string(REPLACE / - name ${name})
  set(${result} ${folder}/${name}.fatbin PARENT_SCOPE)
endfunction()

if(AVK_CUDA_FATBINS)
  include(${cuda_dir}/mingw/host.cmake)
  return()
endif()

target_sources(avkern_cuda PRIVATE ${cuda_kernels})
# Without exceptions and guarded statics, the kernels' host code needs no C++ runtime.
# C++20 is a flag, since CMAKE_CUDA_STANDARD can ask nvcc for it only from CMake 3.25.2 on.
# The compression is the toolkit's default: in CUDA 12, any other needs a driver for 12.4.
target_compile_options(avkern_cuda PRIVATE
  "$<$<COMPILE_LANGUAGE:CUDA>:-std=c++20;--expt-relaxed-constexpr;-Xfatbin=-compress-all;-Xcompiler=-fno-exceptions,-fno-threadsafe-statics;-include;${cuda_registration}>")

# avkern_fatbins copies the device code out of nvcc's objects, for a build for Windows to take as
# AVK_CUDA_FATBINS. ccache keeps objects, and would not keep the output of nvcc -fatbin.
set(fatbin_dir ${PROJECT_BINARY_DIR}/fatbins)
file(CONFIGURE OUTPUT ${fatbin_dir}/toolkit.cmake CONTENT [[
set(CUDAToolkit_FOUND TRUE)
set(CUDAToolkit_VERSION "@CUDAToolkit_VERSION@")
set(CUDAToolkit_INCLUDE_DIRS "@CUDAToolkit_INCLUDE_DIRS@")
]] @ONLY)
set(fatbins "")
foreach(source ${cuda_kernels})
  avk_fatbin_of(${source} ${fatbin_dir} fatbin)
  file(RELATIVE_PATH name ${PROJECT_SOURCE_DIR} ${source})
  set(object "$<FILTER:$<TARGET_OBJECTS:avkern_cuda>,INCLUDE,/${name}.o$>")
  add_custom_command(OUTPUT ${fatbin} DEPENDS ${object} VERBATIM
                     COMMAND ${CMAKE_OBJCOPY} -O binary --only-section=.nv_fatbin ${object} ${fatbin})
  list(APPEND fatbins ${fatbin})
endforeach()
add_custom_target(avkern_fatbins DEPENDS ${fatbins})
add_dependencies(avkern_fatbins avkern_cuda)
