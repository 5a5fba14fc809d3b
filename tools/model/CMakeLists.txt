add_executable(tensor-model main.c bench.c inspect.c quantize.c run.c save.c)
target_link_libraries(tensor-model PRIVATE tensor::tensor)
