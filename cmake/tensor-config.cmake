# find_package(tensor) gives tensor::tensor, and a target for each of these components that is installed:
#   static        tensor::static, which is libtensor.a
#   distributed   tensor::distributed
#   rpc           tensor::rpc
include("${CMAKE_CURRENT_LIST_DIR}/tensor-targets.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/tensor_distributed-targets.cmake" OPTIONAL)
include("${CMAKE_CURRENT_LIST_DIR}/tensor_rpc-targets.cmake" OPTIONAL)

foreach(tensor_component IN LISTS tensor_FIND_COMPONENTS)
  if(TARGET tensor::${tensor_component})
    set(tensor_${tensor_component}_FOUND TRUE)
  else()
    set(tensor_${tensor_component}_FOUND FALSE)
    if(tensor_FIND_REQUIRED_${tensor_component})
      set(tensor_FOUND FALSE)
      string(APPEND tensor_NOT_FOUND_MESSAGE "This copy of libtensor lacks the component \"${tensor_component}\". ")
    endif()
  endif()
endforeach()
unset(tensor_component)
