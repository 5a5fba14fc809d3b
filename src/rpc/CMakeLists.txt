# libtensor_rpc, which is written on the public API, and meets through the stores of libtensor_distributed.
if(NOT TARGET tensor_distributed OR NOT ZEROMQ_FOUND OR NOT SODIUM_FOUND)
  message(STATUS "No libtensor_rpc: it needs libtensor_distributed, ZeroMQ and libsodium")
  return()
endif()

tn_add_library(tensor_rpc tensor::distributed)
target_link_libraries(tensor_rpc PRIVATE PkgConfig::ZEROMQ PkgConfig::SODIUM)
target_sources(tensor_rpc PRIVATE
  calls.c
  chains.c
  future.c
  meeting.c
  options.c
  pack.c
  parts.c
  pool.c
  profile.c
  receiver.c
  rref.c
  serve.c
  shutdown.c
  sockets.c
  unpack.c
  values.c
  watcher.c
  wire.c
  worker.c
  ../core/heap.c
  ../core/options.c
  ../distributed/support.c)
foreach(part autograd training pipeline)
  add_subdirectory(${part})
endforeach()
