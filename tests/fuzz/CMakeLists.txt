# A libFuzzer target for each parser; docs/testing.md describes them. They are a part of Clang's sanitized build.
if(NOT TN_SANITIZE OR NOT CMAKE_C_COMPILER_ID MATCHES Clang)
  return()
endif()

# Gives libFuzzer the coverage of those sources of a target whose paths match. The rest run at their usual speed.
# The depth of the stack is left out, since it varies with where the stack starts.
function(report_coverage target pattern)
  get_target_property(sources ${target} SOURCES)
  get_target_property(folder ${target} SOURCE_DIR)
  foreach(source IN LISTS sources)
    cmake_path(ABSOLUTE_PATH source BASE_DIRECTORY ${folder} NORMALIZE)
    cmake_path(RELATIVE_PATH source BASE_DIRECTORY ${PROJECT_SOURCE_DIR} OUTPUT_VARIABLE path)
    if(path MATCHES "${pattern}")
      set_property(SOURCE ${source} TARGET_DIRECTORY ${target} APPEND PROPERTY COMPILE_OPTIONS
                   -fsanitize=fuzzer-no-link -fno-sanitize-coverage=stack-depth)
    endif()
  endforeach()
endfunction()

report_coverage(tensor "^src/(io|resume|graph)/|^src/ops/products/contractions.c")
# These take a checkpoint's entries.
report_coverage(tensor "^src/(nn/load|optim/state_dict|schedules/(state|fields|average)|amp/scaler_state|data/loader_state).c")

find_package(ZLIB REQUIRED)
add_library(fuzz-support OBJECT fuzz.c ../io/scratch.c)
target_link_libraries(fuzz-support PUBLIC test-support)
add_library(fuzz-listings OBJECT listing.c mutator.c ../io/documents.c ../io/zips.c)
target_link_libraries(fuzz-listings PUBLIC test-support PkgConfig::LIBZIP PkgConfig::JANSSON ZLIB::ZLIB)

# add_fuzz_target(NAME RUNS count [SOURCES file...] [LIBRARIES target...])
# Makes bin/fuzz-NAME from NAME.c, and a test that gives it that many inputs.
function(add_fuzz_target name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" RUNS "SOURCES;LIBRARIES")
  add_executable(fuzz-${name} ${name}.c ${arg_SOURCES})
  target_include_directories(fuzz-${name} PRIVATE ${PROJECT_SOURCE_DIR}/src)
  target_compile_definitions(fuzz-${name} PRIVATE FILES="${PROJECT_SOURCE_DIR}/tests/graph/files/")
  target_link_libraries(fuzz-${name} PRIVATE fuzz-support ${arg_LIBRARIES})
  target_link_options(fuzz-${name} PRIVATE -fsanitize=fuzzer)
  add_test(NAME fuzz-${name} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/briefly.sh $<TARGET_FILE:fuzz-${name}>
                                     ${CMAKE_CURRENT_BINARY_DIR}/${name} ${arg_RUNS})
endfunction()

add_fuzz_target(safetensors RUNS 2000 SOURCES checkpoints.c files.c LIBRARIES fuzz-listings)
add_fuzz_target(npy RUNS 5000 SOURCES files.c LIBRARIES fuzz-listings)
add_fuzz_target(pickle RUNS 5000 SOURCES files.c LIBRARIES fuzz-listings)
add_fuzz_target(pt2 RUNS 2000 SOURCES programs.c LIBRARIES fuzz-listings)
add_fuzz_target(package RUNS 2000 SOURCES programs.c LIBRARIES fuzz-listings)
add_fuzz_target(einsum RUNS 10000)

# These two also compile the code that reads their messages, which the libraries do not export.
if(TARGET tensor_distributed)
  set(store ${PROJECT_SOURCE_DIR}/src/distributed/store)
  add_fuzz_target(store RUNS 10000 SOURCES ${store}/bytes.c ${store}/requests.c ${store}/table.c
                  LIBRARIES tensor::distributed)
  report_coverage(fuzz-store "^src/")
  report_coverage(tensor_distributed "^src/distributed/store/file_store.c")
endif()
if(TARGET tensor_rpc)
  add_fuzz_target(rpc RUNS 2000 SOURCES rpc_seeds.c ${PROJECT_SOURCE_DIR}/src/rpc/wire.c ${PROJECT_SOURCE_DIR}/src/core/heap.c
                  LIBRARIES fuzz-listings tensor::rpc PkgConfig::ZEROMQ)
  report_coverage(fuzz-rpc "^src/rpc/")
  report_coverage(tensor_rpc "^src/rpc/")
endif()
