# What `cmake --install` gives: the libraries, their headers and tools, and packages for pkg-config and CMake.
# The CUDA plug-in installs itself beside the library, where it is looked for.
include(CMakePackageConfigHelpers)

# The run path keeps the build of OpenBLAS that was linked, whichever one the system prefers.
set_target_properties(tensor PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS tensor EXPORT tensor LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
install(DIRECTORY include/ DESTINATION ${CMAKE_INSTALL_INCLUDEDIR} REGEX "/tensor/(distributed|rpc)(\\.h)?$" EXCLUDE)
install(FILES LICENSE DESTINATION ${CMAKE_INSTALL_DOCDIR})

# Every dependency is private, so the exported targets are the whole package.
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/tensor)
install(EXPORT tensor NAMESPACE tensor:: FILE tensor-config.cmake DESTINATION ${package_folder})
write_basic_package_version_file(tensor-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/tensor-config-version.cmake DESTINATION ${package_folder})

# The paths in a pkg-config file start from the file itself, so that they hold for `cmake --install --prefix` too.
function(install_pkg_config name description requires)
  file(RELATIVE_PATH headers_from_library ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
  file(CONFIGURE OUTPUT ${name}.pc @ONLY CONTENT [[
libdir=${pcfiledir}/..
includedir=${pcfiledir}/../@headers_from_library@

Name: @name@
Description: @description@
Version: @PROJECT_VERSION@
Requires: @requires@
Cflags: -I${includedir}
Libs: -L${libdir} -l@name@
]])
  install(FILES ${PROJECT_BINARY_DIR}/${name}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endfunction()

install_pkg_config(tensor "${PROJECT_DESCRIPTION}" "")

# The rest find libtensor from where they lie, so the whole prefix can be moved.
file(RELATIVE_PATH library_from_program ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})

if(TARGET tensor-model)
  set_target_properties(tensor-model PROPERTIES INSTALL_RPATH $ORIGIN/${library_from_program})
  install(TARGETS tensor-model RUNTIME DESTINATION ${CMAKE_INSTALL_BINDIR})
endif()

if(TARGET tensor_distributed)
  set_target_properties(tensor_distributed PROPERTIES INSTALL_RPATH $ORIGIN INSTALL_RPATH_USE_LINK_PATH ON)
  set_target_properties(tensor-run PROPERTIES INSTALL_RPATH $ORIGIN/${library_from_program})
  install(TARGETS tensor_distributed EXPORT tensor LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
  install(TARGETS tensor-run RUNTIME DESTINATION ${CMAKE_INSTALL_BINDIR})
  install(DIRECTORY include/tensor/distributed DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/tensor)
  install(FILES include/tensor/distributed.h DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/tensor)
  install_pkg_config(tensor_distributed "Distributed training for libtensor" "tensor = ${PROJECT_VERSION}")
endif()

if(TARGET tensor_rpc)
  set_target_properties(tensor_rpc PROPERTIES INSTALL_RPATH $ORIGIN INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS tensor_rpc EXPORT tensor LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
  install(DIRECTORY include/tensor/rpc DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/tensor)
  install(FILES include/tensor/rpc.h DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/tensor)
  install_pkg_config(tensor_rpc "Remote calls for libtensor" "tensor_distributed = ${PROJECT_VERSION}")
endif()
