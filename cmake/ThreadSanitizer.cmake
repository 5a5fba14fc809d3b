# Instruments every target that comes after this, and most of libtensor, whose atomics ThreadSanitizer has to see.
# The ops and kernels are left out: they are most of the build, and their threads are OpenMP's, which it cannot follow.
if(TN_SANITIZE)
  message(FATAL_ERROR "TN_SANITIZE and TN_SANITIZE_THREADS cannot be combined")
endif()

set(instrument -fsanitize=thread -g1)
get_target_property(instrumented tensor SOURCES)
string(REPLACE "${PROJECT_SOURCE_DIR}/" "" instrumented "${instrumented}")
list(FILTER instrumented INCLUDE REGEX "^src/")
list(FILTER instrumented EXCLUDE REGEX "^src/ops/")
set_property(SOURCE ${instrumented} APPEND PROPERTY COMPILE_OPTIONS ${instrument})
target_link_options(tensor PRIVATE -fsanitize=thread)

add_compile_options("$<${host_language}:${instrument}>")
add_link_options(-fsanitize=thread)
