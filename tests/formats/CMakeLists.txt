tn_add_test(formats SOURCES frozen.c ../io/scratch.c)
target_compile_definitions(test-formats PRIVATE FILES="${CMAKE_CURRENT_SOURCE_DIR}/files/")
