# libtensor_rpc, which is written on the public API, and meets through the stores of libtensor_distributed.
find_package(PkgConfig REQUIRED)
pkg_check_modules(ZEROMQ QUIET IMPORTED_TARGET GLOBAL libzmq>=4.3)
pkg_check_modules(SODIUM QUIET IMPORTED_TARGET libsodium)
if(NOT TARGET tensor_distributed OR NOT ZEROMQ_FOUND OR NOT SODIUM_FOUND)
  message(STATUS "No libtensor_rpc: it needs libtensor_distributed, ZeroMQ and libsodium")
  return()
endif()

add_library(tensor_rpc SHARED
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
add_library(tensor::rpc ALIAS tensor_rpc)
set_target_properties(tensor_rpc PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR} EXPORT_NAME rpc)
target_include_directories(tensor_rpc PRIVATE ${PROJECT_SOURCE_DIR}/src)
find_package(Threads REQUIRED)
target_link_libraries(tensor_rpc PUBLIC tensor::distributed
                      PRIVATE PkgConfig::ZEROMQ PkgConfig::SODIUM Threads::Threads m)
set(exports ${PROJECT_SOURCE_DIR}/src/exports.map)
target_link_options(tensor_rpc PRIVATE ${library_link_options} LINKER:--version-script=${exports})
set_property(TARGET tensor_rpc APPEND PROPERTY LINK_DEPENDS ${exports})

foreach(part autograd training pipeline)
  if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/${part}/CMakeLists.txt)
    add_subdirectory(${part})
  endif()
endforeach()
