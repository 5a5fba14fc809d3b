find_package(ZLIB REQUIRED)
add_library(example-support STATIC cli.c fashion.c folder.c idx.c)
target_include_directories(example-support PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(example-support PUBLIC tensor::tensor PkgConfig::JANSSON PRIVATE ZLIB::ZLIB)

add_executable(fashion_mnist fashion_mnist.c)
target_link_libraries(fashion_mnist PRIVATE example-support)
add_subdirectory(gpt2)
add_subdirectory(resnet)

if(TARGET tensor_distributed)
  add_executable(custom_backend custom_backend.c)
  target_link_libraries(custom_backend PRIVATE tensor::distributed)
endif()
