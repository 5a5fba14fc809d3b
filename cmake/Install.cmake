# What `cmake --install` gives: the library, its headers, and packages for pkg-config and CMake.
# The CUDA plug-in installs itself beside the library, where it is looked for.
include(CMakePackageConfigHelpers)

# The run path keeps the build of OpenBLAS that was linked, whichever one the system prefers.
set_target_properties(tensor PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS tensor EXPORT tensor LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
install(DIRECTORY include/ DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(FILES LICENSE DESTINATION ${CMAKE_INSTALL_DOCDIR})

# Every dependency is private, so the exported target is the whole package.
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/tensor)
install(EXPORT tensor NAMESPACE tensor:: FILE tensor-config.cmake DESTINATION ${package_folder})
write_basic_package_version_file(tensor-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/tensor-config-version.cmake DESTINATION ${package_folder})

# Its paths start from the file itself, so that they hold for `cmake --install --prefix` too.
file(RELATIVE_PATH headers_from_library ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
file(CONFIGURE OUTPUT tensor.pc @ONLY CONTENT [[
libdir=${pcfiledir}/..
includedir=${pcfiledir}/../@headers_from_library@

Name: tensor
Description: @PROJECT_DESCRIPTION@
Version: @PROJECT_VERSION@
Cflags: -I${includedir}
Libs: -L${libdir} -ltensor
]])
install(FILES ${PROJECT_BINARY_DIR}/tensor.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
