# Instruments libtensor and every target that comes after this. Only the baseline's loops are, so the tests that are
# run should have TN_CPU_ISA=baseline; and OMP_THREAD_LIMIT=1, since ThreadSanitizer cannot follow OpenMP's threads.
if(TN_SANITIZE)
  message(FATAL_ERROR "TN_SANITIZE and TN_SANITIZE_THREADS cannot be combined")
endif()

set(instrument -fsanitize=thread -g1)
foreach(target tensor tensor-cpu-kernels tensor-cpu-baseline)
  target_compile_options(${target} PRIVATE ${instrument})
endforeach()
target_link_options(tensor PRIVATE -fsanitize=thread)

add_compile_options("$<${host_language}:${instrument}>")
add_link_options(-fsanitize=thread)
