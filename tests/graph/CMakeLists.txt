tn_add_test(graph SOURCES capture.c editing.c fusing.c optimizing.c patterns.c)
target_sources(test-graph PRIVATE quantized.c)
add_subdirectory(runner)
