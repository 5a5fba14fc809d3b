if(TN_BUILD_PROGRAMS)
  foreach(program fashion_mnist fashion_mnist_trial gpt2 resnet tensor-bench)
    add_test(NAME ${program} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/${program}.sh $<TARGET_FILE:${program}>)
  endforeach()
  # Under the sanitizers the large product alone takes minutes, and tests/kernels covers its code.
  if(TN_SANITIZE)
    set_tests_properties(tensor-bench PROPERTIES ENVIRONMENT "WORKLOADS=mlp transpose")
  endif()
endif()
