# The list of structs comes from the headers of the libraries that are built, so a new one is tested at once.
set(libraries)
set(roots tensor.h tensor/object.h tensor/op.h)
if(TARGET tensor_distributed)
  list(APPEND libraries tensor::distributed)
  list(APPEND roots tensor/distributed.h tensor/distributed/backend.h)
endif()
if(TARGET tensor_rpc)
  list(APPEND libraries tensor::rpc)
  list(APPEND roots tensor/rpc.h)
endif()

file(GLOB_RECURSE headers CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/include/*.h)
add_custom_command(OUTPUT struct_table.c DEPENDS list-structs ${headers} VERBATIM
                   COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/list-structs ${CMAKE_C_COMPILER} ${PROJECT_SOURCE_DIR}/include
                           struct_table.c ${roots})
tn_add_test(headers SOURCES structs.c ${CMAKE_CURRENT_BINARY_DIR}/struct_table.c LIBRARIES ${libraries})
