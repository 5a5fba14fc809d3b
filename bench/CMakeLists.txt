add_executable(tensor-bench main.c workloads.c)
target_link_libraries(tensor-bench PRIVATE tensor::tensor)
