tn_add_test(sharding SOURCES checkpoints.c fsdp.c fsdp_failures.c fsdp_memory.c net.c zero.c ../../io/scratch.c
            LIBRARIES test-ranks ENVIRONMENT OMP_NUM_THREADS=1)
target_compile_definitions(test-sharding PRIVATE TWO_RANKS_FILE="${CMAKE_CURRENT_SOURCE_DIR}/two_ranks.safetensors")

if(TARGET gpt2_fsdp)
  add_test(NAME gpt2_fsdp COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/gpt2_fsdp.sh $<TARGET_FILE:tensor-run>
                                  $<TARGET_FILE:gpt2_fsdp> $<TARGET_FILE:gpt2>)
endif()
