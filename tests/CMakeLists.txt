# The Check suites. They use the public headers alone, and mirror the folders of src/.

# Check's pkg-config file always names /usr, so an unpacked copy on CMAKE_PREFIX_PATH is found by its files' names.
find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
pkg_check_modules(CHECK REQUIRED check>=0.13)
find_path(CHECK_INCLUDE_DIR check.h HINTS ${CHECK_INCLUDE_DIRS} REQUIRED)
set(check_libraries Threads::Threads)
foreach(name IN LISTS CHECK_LIBRARIES)
  find_library(CHECK_LIBRARY_${name} ${name} HINTS ${CHECK_LIBRARY_DIRS})
  mark_as_advanced(CHECK_LIBRARY_${name})
  if(CHECK_LIBRARY_${name})
    list(APPEND check_libraries ${CHECK_LIBRARY_${name}})
  else()
    list(APPEND check_libraries ${name})
  endif()
endforeach()

add_library(test-support STATIC support/main.c support/tensors.c support/callbacks.c support/caps.c support/fork.c)
target_compile_definitions(test-support PUBLIC TEST_SANITIZED=$<OR:$<BOOL:${TN_SANITIZE}>,$<BOOL:${TN_SANITIZE_THREADS}>>)
target_include_directories(test-support PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_include_directories(test-support SYSTEM PUBLIC ${CHECK_INCLUDE_DIR})
target_link_libraries(test-support PUBLIC tensor::tensor ${check_libraries} m)

# tn_add_test(NAME SOURCES file... [LIBRARIES target...] [LABELS label...] [ENVIRONMENT name=value...] [UNREGISTERED])
# Makes bin/test-NAME, and unless UNREGISTERED the CTest test NAME that runs it.
function(tn_add_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg UNREGISTERED "" "SOURCES;LIBRARIES;LABELS;ENVIRONMENT")
  add_executable(test-${name} ${arg_SOURCES})
  target_link_libraries(test-${name} PRIVATE test-support ${arg_LIBRARIES})
  if(NOT arg_UNREGISTERED)
    add_test(NAME ${name} COMMAND test-${name})
    set_tests_properties(${name} PROPERTIES LABELS "${arg_LABELS}" ENVIRONMENT "${arg_ENVIRONMENT}")
  endif()
endfunction()

foreach(folder headers abi formats misuse core dispatch autograd ops transforms names nn layers optim schedules amp data io
               profiler resume graph distributions quant kernels programs install emulator cuda hosts selective distributed
               rpc fuzz faults)
  add_subdirectory(${folder})
endforeach()
