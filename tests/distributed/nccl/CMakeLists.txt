# NCCL on as many GPUs as there are, or else its stand-in on the emulator's two.
get_target_property(has_nccl tensor_distributed TN_HAS_NCCL)
if(NOT has_nccl OR NOT TARGET with-gpu)
  return()
endif()

tn_add_test(nccl UNREGISTERED SOURCES collectives.c failures.c gpus.c ordering.c
            LIBRARIES test-collective-cases ${CMAKE_DL_LIBS})
add_test(NAME nccl COMMAND with-gpu $<TARGET_FILE:test-nccl>)
set_tests_properties(nccl PROPERTIES LABELS nccl ENVIRONMENT OMP_NUM_THREADS=1 SKIP_RETURN_CODE 77)
