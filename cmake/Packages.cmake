# What `cpack` makes, in packages/: a .deb for each component of Install.cmake, and a tarball for each group of them.
set(CPACK_GENERATOR DEB TGZ)
set(CPACK_PACKAGE_NAME libtensor)
set(CPACK_PACKAGE_VENDOR "The libtensor developers")
set(CPACK_PACKAGE_CONTACT ${CPACK_PACKAGE_VENDOR})
set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR}/packages)
set(CPACK_PACKAGE_FILE_NAME libtensor-${PROJECT_VERSION}-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_PROJECT_CONFIG_FILE ${CMAKE_CURRENT_LIST_DIR}/PackageGroups.cmake)
set(CPACK_SOURCE_GENERATOR "")
set(CPACK_STRIP_FILES ON)
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_ARCHIVE_COMPONENT_INSTALL ON)
set(CPACK_COMPONENT_INCLUDE_TOPLEVEL_DIRECTORY ON)

set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_ENABLE_COMPONENT_DEPENDS ON)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS_PRIVATE_DIRS ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})
# This also gives the scripts that run ldconfig.
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS_POLICY ">=")

# dpkg-shlibdeps takes any of Debian's builds of OpenBLAS for the one that was linked.
if(OpenBLAS_LIBRARY MATCHES "/openblas-(openmp|pthread|serial)/")
  set(CPACK_DEBIAN_TENSOR_PACKAGE_DEPENDS libopenblas0-${CMAKE_MATCH_1})
  # Only a program that links libtensor.a needs these.
  set(CPACK_DEBIAN_TENSOR_DEV_PACKAGE_SUGGESTS
      "libopenblas-${CMAKE_MATCH_1}-dev, libsleef-dev, libjansson-dev, libzip-dev, zlib1g-dev")
endif()

set(CPACK_COMPONENTS_ALL "")

# tn_add_package(COMPONENT TARGET DEB_NAME SECTION GROUP DESCRIPTION [NEEDED_COMPONENT...]) does nothing without TARGET.
macro(tn_add_package component target name section group description)
  if(TARGET ${target})
    string(TOUPPER ${component} key)
    list(APPEND CPACK_COMPONENTS_ALL ${component})
    set(CPACK_DEBIAN_${key}_PACKAGE_NAME ${name})
    set(CPACK_DEBIAN_${key}_PACKAGE_SECTION ${section})
    set(CPACK_COMPONENT_${key}_DESCRIPTION ${description})
    set(CPACK_COMPONENT_${key}_DEPENDS ${ARGN})
    set(CPACK_COMPONENT_${key}_GROUP ${group})
    install(FILES LICENSE DESTINATION ${CMAKE_INSTALL_DATAROOTDIR}/doc/${name} RENAME copyright COMPONENT ${component}
            EXCLUDE_FROM_ALL)
  endif()
endmacro()

set(major ${PROJECT_VERSION_MAJOR})
tn_add_package(tensor tensor libtensor${major} libs runtime "The shared library.")
tn_add_package(tensor_dev tensor libtensor-dev libdevel dev
               "The headers, the static library, and files for CMake and pkg-config." tensor)
tn_add_package(tools tensor-model libtensor-tools science runtime
               "tensor-model, which inspects, runs and quantizes exported models." tensor)
tn_add_package(cuda tensor_cuda libtensor-cuda libs cuda
               "The plug-in for NVIDIA GPUs. It needs the CUDA libraries and cuDNN." tensor)
tn_add_package(distributed tensor_distributed libtensor-distributed${major} libs distributed
               "The library for distributed training, and its launcher tensor-run." tensor)
tn_add_package(distributed_dev tensor_distributed libtensor-distributed-dev libdevel distributed
               "The development files for distributed training." distributed tensor_dev)
tn_add_package(rpc tensor_rpc libtensor-rpc${major} libs rpc "The library for remote calls." distributed)
tn_add_package(rpc_dev tensor_rpc libtensor-rpc-dev libdevel rpc "The development files for remote calls." rpc
               distributed_dev)

include(CPack)
