tn_add_test(rpc-training LIBRARIES test-workers ENVIRONMENT OMP_NUM_THREADS=1
            SOURCES autograd.c models.c optimizers.c pipelines.c)

if(TARGET with-gpu)
  tn_add_test(rpc-training-gpu UNREGISTERED SOURCES gpus.c models.c LIBRARIES test-workers)
  add_gpu_test(rpc-training-gpu test-rpc-training-gpu OMP_NUM_THREADS=1)
endif()

if(TN_BUILD_PROGRAMS)
  foreach(example parameter_server remote_embedding cartpole resnet_pipeline)
    add_test(NAME example-${example} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/examples.sh $<TARGET_FILE:tensor-run>
                                             $<TARGET_FILE:${example}>)
    set_tests_properties(example-${example} PROPERTIES TIMEOUT 600)
  endforeach()
endif()
