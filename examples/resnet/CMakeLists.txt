find_package(JPEG REQUIRED)
find_package(PNG REQUIRED)
add_executable(resnet batches.c classify.c config.c image.c main.c model.c preprocess.c train.c)
target_link_libraries(resnet PRIVATE example-support JPEG::JPEG PNG::PNG m)

if(TARGET tensor_rpc)
  add_executable(resnet_pipeline batches.c model.c pipeline.c preprocess.c)
  target_link_libraries(resnet_pipeline PRIVATE example-support tensor::rpc m)
endif()
