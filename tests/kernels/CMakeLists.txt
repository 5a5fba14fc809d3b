# The CPU kernels, once for each instruction set. A chip that lacks one runs its best instead.
tn_add_test(kernels SOURCES convolutions.c pointwise.c products.c reductions.c threads.c UNREGISTERED)

set(instruction_sets baseline)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  list(APPEND instruction_sets avx2 avx512)
endif()
foreach(isa IN LISTS instruction_sets)
  add_test(NAME kernels-${isa} COMMAND test-kernels)
  # These tests start more threads than a small machine has cores.
  set_tests_properties(kernels-${isa} PROPERTIES ENVIRONMENT "TN_CPU_ISA=${isa};OMP_WAIT_POLICY=passive")
  # The op table already runs on the best instruction set.
  if(TARGET test-ops AND NOT isa STREQUAL "avx512")
    add_test(NAME ops-${isa} COMMAND test-ops)
    set_tests_properties(ops-${isa} PROPERTIES ENVIRONMENT "TN_CPU_ISA=${isa}")
  endif()
endforeach()
