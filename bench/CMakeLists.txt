find_package(OpenMP REQUIRED COMPONENTS C)

# The tests run these too, at small sizes.
add_library(bench-workloads STATIC models.c operations.c workloads.c)
target_include_directories(bench-workloads INTERFACE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(bench-workloads PUBLIC tensor::tensor)

add_executable(tensor-bench ceilings.c main.c measure.c report.c)
target_link_libraries(tensor-bench PRIVATE bench-workloads OpenMP::OpenMP_C PkgConfig::JANSSON m)
set_source_files_properties(ceilings.c PROPERTIES COMPILE_OPTIONS -ffp-contract=fast)
