tn_add_test(graph SOURCES aliases.c batches.c capture.c editing.c fusing.c optimizing.c patterns.c)
target_sources(test-graph PRIVATE quantized.c)
add_subdirectory(runner)

tn_add_test(packages SOURCES archives.c damage.c importing.c limits.c packages.c ../io/documents.c ../io/scratch.c ../io/zips.c
            LIBRARIES PkgConfig::LIBZIP PkgConfig::JANSSON)
target_compile_definitions(test-packages PRIVATE FILES="${CMAKE_CURRENT_SOURCE_DIR}/files/")
