# What long-running programs do to a library.
add_library(test-training STATIC training.c ../io/scratch.c)
target_link_libraries(test-training PUBLIC test-support)

tn_add_test(hosts SOURCES forks.c process.c threads.c LIBRARIES test-training)

get_target_property(library_type tensor TYPE)
if(library_type STREQUAL "SHARED_LIBRARY")
  add_executable(test-loading loading.c)
  target_include_directories(test-loading PRIVATE ${PROJECT_SOURCE_DIR}/include)
  target_link_libraries(test-loading PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
  add_dependencies(test-loading tensor)
  add_test(NAME loading COMMAND test-loading $<TARGET_FILE:tensor>)
  # LeakSanitizer guesses the bounds of dynamic TLS from a header that glibc no longer writes, and crashes on them.
  set_tests_properties(loading PROPERTIES ENVIRONMENT ASAN_OPTIONS=intercept_tls_get_addr=0)
endif()

set(locales ${CMAKE_CURRENT_BINARY_DIR}/locales)
file(MAKE_DIRECTORY ${locales})
tn_add_test(locales SOURCES locales.c ../graph/archives.c ../io/documents.c ../io/zips.c
            LIBRARIES test-training PkgConfig::LIBZIP PkgConfig::JANSSON)
target_compile_definitions(test-locales PRIVATE LOCALES="${locales}" FILES="${PROJECT_SOURCE_DIR}/tests/graph/files/")
add_test(NAME make-locale COMMAND localedef --inputfile=tr_TR --charmap=ISO-8859-9 ${locales}/tr_TR)
set_tests_properties(make-locale PROPERTIES FIXTURES_SETUP locale)
set_tests_properties(locales PROPERTIES FIXTURES_REQUIRED locale)

# A sanitizer has a heap of its own, and multiplies time and memory.
if(NOT TN_SANITIZE AND NOT TN_SANITIZE_THREADS)
  tn_add_test(endurance SOURCES endurance.c LIBRARIES test-training)
  tn_add_test(large SOURCES large.c LIBRARIES test-training)
  set_tests_properties(large PROPERTIES SKIP_RETURN_CODE 77)
  tn_add_test(large-files UNREGISTERED SOURCES large_files.c LIBRARIES test-training)
endif()
