file(GLOB cpu_sources CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/*.c ${CMAKE_CURRENT_LIST_DIR}/ops/*/reference.c)
avk_add_part(cpu ${cpu_sources})
if(AVK_WITH_OPENMP)
  target_link_libraries(avkern_cpu PRIVATE OpenMP::OpenMP_C)
  list(APPEND avk_dependencies OpenMP::OpenMP_C)
endif()

# The compiler says which architecture it builds for, so that this agrees with backend.c.
include(CheckSymbolExists)
check_symbol_exists(__x86_64__ "" AVK_FOR_X86_64)
check_symbol_exists(__aarch64__ "" AVK_FOR_AARCH64)
set(cpu_isas scalar)
if(AVK_FOR_X86_64)
  list(APPEND cpu_isas avx2 avx512)
elseif(AVK_FOR_AARCH64)
  list(APPEND cpu_isas neon)
endif()
set(cpu_flags_avx2 -mavx2 -mfma -mf16c)
set(cpu_flags_avx512 ${cpu_flags_avx2} -mavx512f -mavx512bw -mavx512dq -mavx512vl)

# vector/ and the rest of ops/ are built once for each instruction set. Only vfma fuses, so that
# every compiler rounds alike.
file(GLOB cpu_op_sources CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/vector/*.c ${CMAKE_CURRENT_LIST_DIR}/ops/*/*.c)
list(REMOVE_ITEM cpu_op_sources ${cpu_sources})
foreach(isa ${cpu_isas})
  avk_add_part(cpu_${isa} ${cpu_op_sources})
  target_compile_definitions(avkern_cpu_${isa} PRIVATE AVK_ISA=${isa} AVK_ISA_HEADER="${isa}.h")
  target_compile_options(avkern_cpu_${isa} PRIVATE ${cpu_flags_${isa}} -ffp-contract=off -fno-math-errno)
endforeach()
