if(NOT TARGET tensor_rpc)
  return()
endif()

add_library(test-workers STATIC functions.c relay.c workers.c)
target_link_libraries(test-workers PUBLIC test-ranks tensor::rpc PkgConfig::ZEROMQ)

tn_add_test(rpc SOURCES calling.c futures.c lifetime.c profiling.c references.c safety.c values.c
            LIBRARIES test-workers PkgConfig::JANSSON ENVIRONMENT OMP_NUM_THREADS=1)

if(TARGET with-gpu)
  tn_add_test(rpc-gpu UNREGISTERED SOURCES gpus.c LIBRARIES test-workers)
  add_gpu_test(rpc-gpu test-rpc-gpu OMP_NUM_THREADS=1)
endif()

if(TARGET tensor-bench-rpc)
  foreach(job bench hosts)
    add_test(NAME rpc-${job} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/${job}.sh $<TARGET_FILE:tensor-run>
                                     $<TARGET_FILE:tensor-bench-rpc>)
  endforeach()
  set_tests_properties(rpc-bench rpc-hosts PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 600)
endif()

foreach(part autograd training pipeline)
  if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/${part}/CMakeLists.txt)
    add_subdirectory(${part})
  endif()
endforeach()
