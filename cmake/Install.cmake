# What `cmake --install` gives: the libraries, their headers and tools, and files for pkg-config and CMake.
# Each component is a package of Packages.cmake. Everything finds the rest from where it lies, so the prefix can move.
include(CMakePackageConfigHelpers)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/tensor)
file(RELATIVE_PATH headers_from_library ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
file(RELATIVE_PATH library_from_program ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})

# tn_install_library(TARGET COMPONENT DESCRIPTION [REQUIRES target] [STATIC_FLAGS flag...])
# What only a compiler needs goes to the component COMPONENT_dev.
function(tn_install_library target component description)
  cmake_parse_arguments(PARSE_ARGV 3 arg "" REQUIRES STATIC_FLAGS)
  # The run path keeps the build of OpenBLAS that was linked, whichever one the system prefers.
  set_target_properties(${target} PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
  set(requires "")
  if(arg_REQUIRES)
    set_target_properties(${target} PROPERTIES INSTALL_RPATH $ORIGIN)
    set(requires "${arg_REQUIRES} = ${PROJECT_VERSION}")
  endif()
  install(TARGETS ${target} EXPORT ${target}-targets INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}
          LIBRARY COMPONENT ${component} NAMELINK_COMPONENT ${component}_dev)
  install(EXPORT ${target}-targets NAMESPACE tensor:: DESTINATION ${package_folder} COMPONENT ${component}_dev)

  list(JOIN arg_STATIC_FLAGS " " static_flags)
  file(CONFIGURE OUTPUT ${target}.pc @ONLY CONTENT [[
libdir=${pcfiledir}/..
includedir=${pcfiledir}/../@headers_from_library@

Name: @target@
Description: @description@
Version: @PROJECT_VERSION@
Requires: @requires@
Cflags: -I${includedir}
Libs: -L${libdir} -l@target@
Libs.private: @static_flags@
]])
  install(FILES ${PROJECT_BINARY_DIR}/${target}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig
          COMPONENT ${component}_dev)
endfunction()

function(tn_install_headers part)
  install(DIRECTORY include/tensor/${part} DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/tensor COMPONENT ${part}_dev)
  install(FILES include/tensor/${part}.h DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/tensor COMPONENT ${part}_dev)
endfunction()

function(tn_install_program target component)
  set_target_properties(${target} PROPERTIES INSTALL_RPATH $ORIGIN/${library_from_program})
  install(TARGETS ${target} RUNTIME COMPONENT ${component})
endfunction()

if(TARGET tensor_static)
  tn_install_library(tensor tensor "${PROJECT_DESCRIPTION}" STATIC_FLAGS ${static_link_flags})
  install(TARGETS tensor_static EXPORT tensor-targets INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}
          ARCHIVE COMPONENT tensor_dev)
else()
  tn_install_library(tensor tensor "${PROJECT_DESCRIPTION}")
endif()
install(FILES LICENSE DESTINATION ${CMAKE_INSTALL_DATAROOTDIR}/doc/tensor COMPONENT tensor)
install(DIRECTORY include/ DESTINATION ${CMAKE_INSTALL_INCLUDEDIR} COMPONENT tensor_dev
        REGEX "/tensor/(distributed|rpc)(\\.h)?$" EXCLUDE)
write_basic_package_version_file(tensor-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES cmake/tensor-config.cmake ${PROJECT_BINARY_DIR}/tensor-config-version.cmake DESTINATION ${package_folder}
        COMPONENT tensor_dev)

if(TARGET tensor-model)
  tn_install_program(tensor-model tools)
endif()

# The plug-in is looked for beside the library.
if(TARGET tensor_cuda)
  set_target_properties(tensor_cuda PROPERTIES INSTALL_RPATH $ORIGIN INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS tensor_cuda LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR} COMPONENT cuda)
endif()

if(TARGET tensor_distributed)
  tn_install_library(tensor_distributed distributed "Distributed training for libtensor" REQUIRES tensor)
  tn_install_headers(distributed)
  tn_install_program(tensor-run distributed)
endif()

if(TARGET tensor_rpc)
  tn_install_library(tensor_rpc rpc "Remote calls for libtensor" REQUIRES tensor_distributed)
  tn_install_headers(rpc)
endif()
