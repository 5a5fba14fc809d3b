if(NOT TARGET tensor_rpc)
  return()
endif()

add_library(test-workers STATIC functions.c relay.c workers.c)
target_link_libraries(test-workers PUBLIC test-ranks tensor::rpc PkgConfig::ZEROMQ)

tn_add_test(rpc SOURCES calling.c futures.c values.c LIBRARIES test-workers)

foreach(part autograd training pipeline)
  if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/${part}/CMakeLists.txt)
    add_subdirectory(${part})
  endif()
endforeach()

# Every test in this folder and those below has the label rpc, by which a run under ThreadSanitizer picks them.
get_directory_property(folders SUBDIRECTORIES)
foreach(folder . ${folders})
  set_property(DIRECTORY ${folder} PROPERTY LABELS rpc)
endforeach()
