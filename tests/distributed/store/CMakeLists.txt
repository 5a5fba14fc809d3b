tn_add_test(store SOURCES support.c calls.c files.c rendezvous.c server.c LIBRARIES tensor::distributed)

if(TARGET tensor-run)
  add_executable(test-store-rank rank.c)
  target_link_libraries(test-store-rank PRIVATE tensor::distributed)
  add_test(NAME tensor-run COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/tensor-run.sh $<TARGET_FILE:tensor-run>
                                   $<TARGET_FILE:test-store-rank>)
endif()
