if(NOT TARGET tensor_distributed)
  return()
endif()

foreach(part store group nccl ddp sharding jobs)
  if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/${part}/CMakeLists.txt)
    add_subdirectory(${part})
  endif()
endforeach()
