# A selective library for one CNN. It shares the kernels' objects with the whole library, which writes the packages and
# the results to expect. From instrumented code, a linker can drop nothing.
if(TN_SANITIZE OR TN_SANITIZE_THREADS OR CMAKE_C_FLAGS_RELEASE MATCHES -fprofile OR NOT CMAKE_READELF)
  return()
endif()

add_library(tensor-selective SHARED)
tn_make_selective(tensor-selective OPS ${CMAKE_CURRENT_SOURCE_DIR}/ops.txt
                  UNREACHED transforms names layers optim schedules data profiler resume distributions quant)
get_target_property(libraries tensor LINK_LIBRARIES)
target_link_libraries(tensor-selective PRIVATE ${libraries})
target_link_options(tensor-selective PRIVATE ${library_link_options} LINKER:-Bsymbolic-functions)
target_include_directories(tensor-selective INTERFACE ${PROJECT_SOURCE_DIR}/include)
set_target_properties(tensor-selective-objects PROPERTIES EXPORT_COMPILE_COMMANDS OFF)

add_executable(selective-models models.c)
target_link_libraries(selective-models PRIVATE tensor::tensor)
add_test(NAME selective-models COMMAND selective-models ${CMAKE_CURRENT_SOURCE_DIR}/ops.txt)
set_tests_properties(selective-models PROPERTIES FIXTURES_SETUP selective-models)

add_executable(test-selective selective.c ../support/main.c ../support/tensors.c)
target_include_directories(test-selective PRIVATE ..)
target_include_directories(test-selective SYSTEM PRIVATE ${CHECK_INCLUDE_DIR})
target_link_libraries(test-selective PRIVATE tensor-selective ${check_libraries} ${CMAKE_DL_LIBS} m)
add_test(NAME selective COMMAND test-selective)
set_tests_properties(selective PROPERTIES FIXTURES_REQUIRED selective-models)

if(CMAKE_BUILD_TYPE STREQUAL "Release")
  # On Arm, binutils 2.40 cannot pack relocations, and segments are aligned for 64 KB pages.
  set(most_bytes $<IF:$<BOOL:${is_arm}>,1100000,1000000>)
  add_test(NAME selective-size COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/size $<TARGET_FILE:tensor-selective> ${most_bytes}
                                       $<TARGET_FILE:tensor> 15000000)
  set_tests_properties(selective-size PROPERTIES ENVIRONMENT STRIP=${CMAKE_STRIP})
endif()
add_test(NAME selective-lists COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/lists ${CMAKE_COMMAND}
                                      ${CMAKE_CURRENT_BINARY_DIR}/selection/request.cmake)
