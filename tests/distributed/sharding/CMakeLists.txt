# These run on the CPU, and again with a GPU for each rank.
add_library(test-sharding-cases OBJECT checkpoints.c fsdp.c fsdp_memory.c net.c zero.c ../../io/scratch.c)
target_link_libraries(test-sharding-cases PUBLIC test-ranks)
target_compile_definitions(test-sharding-cases
                           PRIVATE TWO_RANKS_FILE="${CMAKE_CURRENT_SOURCE_DIR}/two_ranks.safetensors")

tn_add_test(sharding SOURCES fsdp_failures.c on_cpus.c LIBRARIES test-sharding-cases ENVIRONMENT OMP_NUM_THREADS=1)

if(TARGET test-nccl)
  tn_add_test(sharding-nccl UNREGISTERED SOURCES on_gpus.c ../nccl/gpus.c
              LIBRARIES test-sharding-cases test-collective-cases ${CMAKE_DL_LIBS})
  add_test(NAME sharding-nccl COMMAND with-gpu $<TARGET_FILE:test-sharding-nccl>)
  set_tests_properties(sharding-nccl PROPERTIES LABELS nccl ENVIRONMENT OMP_NUM_THREADS=1 SKIP_RETURN_CODE 77)
endif()

if(TARGET gpt2_fsdp)
  add_test(NAME gpt2_fsdp COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/gpt2_fsdp.sh $<TARGET_FILE:tensor-run>
                                  $<TARGET_FILE:gpt2_fsdp> $<TARGET_FILE:gpt2>)
endif()
