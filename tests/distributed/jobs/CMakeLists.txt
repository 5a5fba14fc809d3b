# Whole jobs, as a user starts them. tests/conformance/test_jobs.py has those under torchrun, and the full-length ones.
if(NOT TN_BUILD_PROGRAMS)
  return()
endif()

foreach(job training restart hosts)
  add_test(NAME job-${job} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/${job}.sh $<TARGET_FILE:tensor-run>
                                   $<TARGET_FILE:fashion_mnist_ddp>)
endforeach()
add_test(NAME job-bench COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/bench.sh $<TARGET_FILE:tensor-run>
                                $<TARGET_FILE:tensor-bench-distributed>)
set_tests_properties(job-training job-restart job-hosts job-bench PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 600)
