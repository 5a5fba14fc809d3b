find_package(ZLIB REQUIRED)
add_executable(fashion_mnist fashion_mnist.c idx.c)
target_link_libraries(fashion_mnist PRIVATE tensor::tensor ZLIB::ZLIB)
