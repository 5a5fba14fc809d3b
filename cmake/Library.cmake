# What the three shared libraries have in common.

# tn_add_library(TARGET [BASE]) makes one, with no sources yet, that builds on the library BASE. Users know `tensor` as
# tensor::tensor, and `tensor_rpc` as tensor::rpc.
function(tn_add_library target)
  string(REGEX REPLACE "^tensor_" "" name ${target})
  add_library(${target} SHARED)
  add_library(tensor::${name} ALIAS ${target})
  set_target_properties(${target} PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}
                                             EXPORT_NAME ${name})
  if(ARGN)
    target_link_libraries(${target} PUBLIC ${ARGN})
  else()
    target_include_directories(${target} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
  endif()
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(${target} PRIVATE Threads::Threads m)
  target_link_options(${target} PRIVATE ${library_link_options})

  # A selective build writes a shorter version script from this one.
  if(NOT selective)
    set(exports ${PROJECT_SOURCE_DIR}/abi/${target}.map)
    target_link_options(${target} PRIVATE LINKER:--version-script=${exports})
    set_property(TARGET ${target} APPEND PROPERTY LINK_DEPENDS ${exports})
  endif()
endfunction()
