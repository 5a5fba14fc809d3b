find_package(OpenMP REQUIRED COMPONENTS C)

# The tests run these too, at small sizes.
add_library(bench-workloads STATIC models.c operations.c per_sample.c science.c ten_ops.c workloads.c)
target_include_directories(bench-workloads INTERFACE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(bench-workloads PUBLIC tensor::tensor)

add_library(bench-measure STATIC ceilings.c jobs.c measure.c report.c)
target_link_libraries(bench-measure PUBLIC bench-workloads PkgConfig::JANSSON m PRIVATE OpenMP::OpenMP_C)
set_source_files_properties(ceilings.c PROPERTIES COMPILE_OPTIONS -ffp-contract=fast)

add_executable(tensor-bench main.c)
target_link_libraries(tensor-bench PRIVATE bench-measure)
add_executable(tensor-bench-int8 int8.c)
target_link_libraries(tensor-bench-int8 PRIVATE bench-measure)

if(TARGET tensor_distributed)
  add_executable(tensor-bench-distributed distributed.c)
  target_link_libraries(tensor-bench-distributed PRIVATE bench-measure tensor::distributed)
endif()

if(TARGET tensor_rpc)
  add_executable(tensor-bench-rpc rpc.c)
  target_link_libraries(tensor-bench-rpc PRIVATE bench-measure tensor::rpc PkgConfig::ZEROMQ)
endif()
