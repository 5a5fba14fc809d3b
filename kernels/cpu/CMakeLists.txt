# The CPU back end. The kernels are compiled once, and loops/ once for each instruction set.
add_library(tensor-cpu-settings INTERFACE)
target_include_directories(tensor-cpu-settings INTERFACE ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/kernels)
# Formulas need integers that wrap. The rest lets loops become vector code, and keeps NaN, infinities and the order of
# operations.
target_compile_options(tensor-cpu-settings INTERFACE -fwrapv -ffp-contract=fast -fno-math-errno -fno-trapping-math)

if(CMAKE_C_COMPILER_ID STREQUAL "GNU" AND NOT TN_SANITIZE)
  # -O3 would double the compile time to unroll the tails of loops. Sinking a call into a branch keeps a loop scalar.
  target_compile_options(tensor-cpu-settings INTERFACE $<${is_release}:-O2> -ftree-vectorize -fvect-cost-model=dynamic
                                                       -funswitch-loops -fno-tree-sink)
elseif(CMAKE_C_COMPILER_ID MATCHES Clang)
  # A loop that is marked for vectors is shared by dtypes and formulas that have none.
  target_compile_options(tensor-cpu-settings INTERFACE -Wno-pass-failed)
endif()

# tn_cpu_add_objects(NAME SOURCES file... [OPTIONS flag...] [LIBRARIES target...]) compiles a part of libtensor.
function(tn_cpu_add_objects name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;OPTIONS;LIBRARIES")
  add_library(tensor-cpu-${name} OBJECT ${arg_SOURCES})
  target_compile_options(tensor-cpu-${name} PRIVATE ${arg_OPTIONS})
  target_link_libraries(tensor-cpu-${name} PRIVATE tensor-cpu-settings ${arg_LIBRARIES})
  target_sources(tensor PRIVATE $<TARGET_OBJECTS:tensor-cpu-${name}>)
  target_link_libraries(tensor PRIVATE ${arg_LIBRARIES})
endfunction()

set(kernels
  chain.c fft.c fft_plan.c
  attention.c backend.c blas.c conv.c conv_box.c conv_depthwise.c conv_pass.c conv_thin.c conv_weight.c conv_winograd.c
  copy.c creation.c cross_entropy.c ctc.c embedding.c index.c large_product.c loss_scaling.c matmul.c nonzero.c norm.c
  optimizer.c order.c pairs.c pointwise.c pool.c pool_average.c radix.c recurrence.c recurrent.c reduce.c resample.c
  sampling.c scan.c scatter.c scatter_groups.c search.c softmax.c special.c
  statistics.c threads.c tiled_product.c walk.c window.c)
list(APPEND kernels linalg/factor.c linalg/ldl.c linalg/substitute.c linalg/systems.c)
list(APPEND kernels families.c linalg/lapack.c)
list(APPEND kernels linalg/eigen.c linalg/householder.c linalg/svd.c linalg/symmetric.c)
list(APPEND kernels quantized/ending.c quantized/engine.c quantized/mixed_product.c quantized/pool.c quantized/product.c
  quantized/requantize.c quantized/winograd.c)
list(APPEND kernels packed.c)
tn_cpu_add_objects(kernels SOURCES ${kernels} loops/complexes.c
  LIBRARIES OpenBLAS::OpenBLAS OpenMP::OpenMP_C Threads::Threads m)

set(loops
  loops/fft_doubles.c loops/fft_floats.c
  loops/attention_doubles.c loops/attention_floats.c loops/bags.c loops/conv.c loops/doubles.c loops/few.c
  loops/floats.c loops/integers.c loops/isa.c loops/library_math.c loops/norm_doubles.c loops/norm_floats.c
  loops/optimizer.c loops/panel.c loops/pooling.c loops/recurrent.c loops/resample.c loops/statistics.c
  loops/small_doubles.c loops/small_floats.c loops/winograd.c)
list(APPEND loops loops/byte_product.c loops/mixed_product.c loops/requantize.c)
# Quantized results are the same on every chip, and not all have fused multiply-adds.
set_source_files_properties(loops/byte_product.c loops/byte_winograd.c loops/requantize.c
  PROPERTIES COMPILE_OPTIONS -ffp-contract=off)
list(APPEND loops loops/packed.c)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  find_package(Sleef REQUIRED)
  set(avx2 -mavx2 -mfma -mf16c -mtune=haswell)
  set(avx512 ${avx2} -mavx512f -mavx512bw -mavx512dq -mavx512vl -mtune=skylake-avx512 -mprefer-vector-width=512)
  tn_cpu_add_objects(baseline SOURCES ${loops} LIBRARIES Sleef::sleef)
  tn_cpu_add_objects(avx2 SOURCES ${loops} OPTIONS -DCPU_ISA_AVX2 ${avx2} LIBRARIES Sleef::sleef)
  tn_cpu_add_objects(avx512 SOURCES ${loops} loops/block.c OPTIONS -DCPU_ISA_AVX512 ${avx512} LIBRARIES Sleef::sleef)
  tn_cpu_add_objects(pairs SOURCES loops/block.c loops/panel.c
    OPTIONS -DCPU_ISA_AVX512 -DCPU_PAIRS ${avx512} -mavx512bf16)
  target_sources(tensor-cpu-avx2 PRIVATE loops/byte_winograd.c)
  target_sources(tensor-cpu-avx512 PRIVATE loops/byte_winograd.c)
  tn_cpu_add_objects(avx2-vnni SOURCES loops/byte_product.c OPTIONS -DCPU_ISA_AVX2 -DCPU_VNNI ${avx2} -mavxvnni)
  tn_cpu_add_objects(avx512-vnni SOURCES loops/byte_product.c
    OPTIONS -DCPU_ISA_AVX512 -DCPU_VNNI ${avx512} -mavx512vnni)
elseif(is_arm)
  find_package(Sleef REQUIRED)
  # Before it has chosen registers, GCC would move a tile's loads together, and then spill its sums.
  tn_cpu_add_objects(baseline SOURCES ${loops}
    OPTIONS $<$<C_COMPILER_ID:GNU>:-fno-schedule-insns> LIBRARIES Sleef::sleef)
  # As on x86-64, only the inner loops fuse. A product with its own conjugate is then real, and coordinates round alike.
  set_source_files_properties(${kernels} loops/complexes.c PROPERTIES COMPILE_OPTIONS -ffp-contract=off)
else()
  tn_cpu_add_objects(baseline SOURCES ${loops})
endif()
