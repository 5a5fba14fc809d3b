tn_add_test(dispatch SOURCES calls.c custom.c interceptors.c libraries.c)

add_library(example-op MODULE ${PROJECT_SOURCE_DIR}/examples/custom_op/soft_clip.c)
target_link_libraries(example-op PRIVATE tensor::tensor)
add_dependencies(test-dispatch example-op)
target_compile_definitions(test-dispatch PRIVATE EXAMPLE_LIBRARY="$<TARGET_FILE:example-op>")
