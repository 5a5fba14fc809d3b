# The CPU back end. The kernels are compiled once, and loops/ once for each instruction set.
list(APPEND CMAKE_MODULE_PATH ${PROJECT_SOURCE_DIR}/cmake)
find_package(OpenBLAS REQUIRED)
find_package(OpenMP REQUIRED COMPONENTS C)
find_package(Threads REQUIRED)

add_library(cpu-settings INTERFACE)
target_include_directories(cpu-settings INTERFACE ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/kernels)
# Formulas need integers that wrap. The rest lets loops become vector code, and keeps NaN, infinities and the order of
# operations.
target_compile_options(cpu-settings INTERFACE -fwrapv -ffp-contract=fast -fno-math-errno -fno-trapping-math)

if(CMAKE_C_COMPILER_ID STREQUAL "GNU" AND NOT TN_SANITIZE)
  # -O3 would double the compile time to unroll the tails of loops. Sinking a call into a branch keeps a loop scalar.
  target_compile_options(cpu-settings INTERFACE $<$<CONFIG:Release>:-O2> -ftree-vectorize -fvect-cost-model=dynamic
                                                -funswitch-loops -fno-tree-sink)
endif()

# cpu_add_objects(NAME SOURCES file... [OPTIONS flag...] [LIBRARIES target...]) compiles a part of libtensor.
function(cpu_add_objects name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;OPTIONS;LIBRARIES")
  add_library(cpu-${name} OBJECT ${arg_SOURCES})
  target_compile_options(cpu-${name} PRIVATE ${arg_OPTIONS})
  target_link_libraries(cpu-${name} PRIVATE cpu-settings ${arg_LIBRARIES})
  target_sources(tensor PRIVATE $<TARGET_OBJECTS:cpu-${name}>)
  target_link_libraries(tensor PRIVATE ${arg_LIBRARIES})
endfunction()

file(GLOB kernels CONFIGURE_DEPENDS *.c)
cpu_add_objects(kernels SOURCES ${kernels} loops/complexes.c
  LIBRARIES OpenBLAS::OpenBLAS OpenMP::OpenMP_C Threads::Threads m)

file(GLOB loops CONFIGURE_DEPENDS loops/*.c)
list(FILTER loops EXCLUDE REGEX "/(block|complexes)\\.c$")
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  find_package(Sleef REQUIRED)
  set(avx2 -mavx2 -mfma -mf16c -mtune=haswell)
  set(avx512 ${avx2} -mavx512f -mavx512bw -mavx512dq -mavx512vl -mtune=skylake-avx512 -mprefer-vector-width=512)
  cpu_add_objects(baseline SOURCES ${loops} LIBRARIES Sleef::sleef)
  cpu_add_objects(avx2 SOURCES ${loops} OPTIONS -DCPU_ISA_AVX2 ${avx2} LIBRARIES Sleef::sleef)
  cpu_add_objects(avx512 SOURCES ${loops} loops/block.c OPTIONS -DCPU_ISA_AVX512 ${avx512} LIBRARIES Sleef::sleef)
else()
  cpu_add_objects(baseline SOURCES ${loops})
endif()
