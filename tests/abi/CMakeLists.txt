# For scripts/abi, which is a step of .ci/run.
add_executable(list-ops list_ops.c)
target_link_libraries(list-ops PRIVATE tensor::tensor)
