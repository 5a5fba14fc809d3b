tn_add_test(ddp LIBRARIES test-ranks ENVIRONMENT OMP_NUM_THREADS=1
            SOURCES comm_hooks.c failures.c gradients.c join.c models.c power_sgd.c sync_batch_norm.c training.c)

if(TARGET test-nccl)
  tn_add_test(ddp-nccl UNREGISTERED SOURCES gpus.c models.c ../nccl/gpus.c
              LIBRARIES test-collective-cases ${CMAKE_DL_LIBS})
  add_test(NAME ddp-nccl COMMAND with-gpu $<TARGET_FILE:test-ddp-nccl>)
  set_tests_properties(ddp-nccl PROPERTIES LABELS nccl ENVIRONMENT OMP_NUM_THREADS=1 SKIP_RETURN_CODE 77)
endif()
