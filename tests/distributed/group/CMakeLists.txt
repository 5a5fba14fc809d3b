add_library(test-ranks STATIC ranks.c)
target_link_libraries(test-ranks PUBLIC test-support tensor::distributed)

# These cases serve every back end.
add_library(test-collective-cases STATIC cases.c)
target_link_libraries(test-collective-cases PUBLIC test-ranks)

tn_add_test(group SOURCES arguments.c collectives.c failures.c groups.c plugged.c
            LIBRARIES test-collective-cases ENVIRONMENT OMP_NUM_THREADS=1)

if(TARGET custom_backend)
  add_test(NAME custom-backend
           COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/custom_backend.sh $<TARGET_FILE:tensor-run> $<TARGET_FILE:custom_backend>)
endif()
