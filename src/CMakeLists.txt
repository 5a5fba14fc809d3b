# The library proper. Its folders are layers: each includes only the public headers and the folders before it.
set_source_files_properties(ops/pointwise/chain.c graph/runner/chains.c graph/runner/report.c TARGET_DIRECTORY tensor
                            PROPERTIES INCLUDE_DIRECTORIES ${PROJECT_SOURCE_DIR}/kernels)
target_sources(tensor PRIVATE init.c)
foreach(layer core dispatch autograd ops transforms names nn layers optim schedules amp data io profiler resume distributions graph quant)
  add_subdirectory(${layer})
endforeach()

# A small op crosses a dozen files, and gains from inlining between them.
# For quicker links, set CMAKE_INTERPROCEDURAL_OPTIMIZATION=OFF.
include(CheckIPOSupported)
check_ipo_supported(RESULT has_lto LANGUAGES C)
if(has_lto AND NOT TN_SANITIZE AND NOT TN_SANITIZE_THREADS AND NOT DEFINED CMAKE_INTERPROCEDURAL_OPTIMIZATION)
  set_target_properties(tensor PROPERTIES INTERPROCEDURAL_OPTIMIZATION_RELEASE ON
                                          INTERPROCEDURAL_OPTIMIZATION ${implies_release})
endif()

target_link_libraries(tensor PRIVATE PkgConfig::JANSSON ${CMAKE_DL_LIBS})
target_link_options(tensor PRIVATE LINKER:-Bsymbolic-functions)
