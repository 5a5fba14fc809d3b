# The CPU kernels, once for each instruction set. A chip that lacks one runs its best instead.
tn_add_test(kernels UNREGISTERED SOURCES
  attention.c convolutions.c fourier.c indexing.c norms.c order.c pointwise.c poolings.c products.c recurrent.c reductions.c
  packed.c quantized.c resampling.c scans.c statistics.c threads.c)

# Under the sanitizers a run takes minutes, and the sets share their source, so the best one stands for all.
set(instruction_sets baseline)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  list(APPEND instruction_sets avx2 avx512)
elseif(is_arm)
  set(instruction_sets neon)
endif()
list(GET instruction_sets -1 best)
if(TN_SANITIZE)
  set(instruction_sets ${best})
endif()

foreach(isa IN LISTS instruction_sets)
  add_test(NAME kernels-${isa} COMMAND test-kernels)
  # These tests start more threads than a small machine has cores.
  set_tests_properties(kernels-${isa} PROPERTIES ENVIRONMENT "TN_CPU_ISA=${isa};OMP_WAIT_POLICY=passive")
  # The op table already runs on the best instruction set.
  if(TARGET test-ops AND NOT isa STREQUAL best)
    add_test(NAME ops-${isa} COMMAND test-ops)
    set_tests_properties(ops-${isa} PROPERTIES ENVIRONMENT "TN_CPU_ISA=${isa};OMP_WAIT_POLICY=passive")
  endif()
endforeach()
