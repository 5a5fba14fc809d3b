target_sources(tensor_distributed PRIVATE backends.c calls.c group.c work.c
                                          gloo/agreement.c gloo/algorithms.c gloo/backend.c gloo/combine.c gloo/mesh.cpp)
target_link_libraries(tensor_distributed PRIVATE Gloo::gloo)
# Without this, GCC leaves the loops that compare or convert floats scalar.
set_source_files_properties(gloo/combine.c TARGET_DIRECTORY tensor_distributed PROPERTIES COMPILE_OPTIONS -fno-trapping-math)
