# Finds Gloo, and defines Gloo::gloo. Debian's own package file names /usr/lib, so it cannot serve an unpacked copy.
find_library(Gloo_LIBRARY gloo)
find_path(Gloo_INCLUDE_DIR gloo/transport/tcp/device.h)
mark_as_advanced(Gloo_LIBRARY Gloo_INCLUDE_DIR)

include(FindPackageHandleStandardArgs)
find_package_handle_standard_args(Gloo REQUIRED_VARS Gloo_LIBRARY Gloo_INCLUDE_DIR)

if(Gloo_FOUND AND NOT TARGET Gloo::gloo)
  add_library(Gloo::gloo UNKNOWN IMPORTED)
  set_target_properties(Gloo::gloo PROPERTIES IMPORTED_LOCATION "${Gloo_LIBRARY}"
                                              INTERFACE_INCLUDE_DIRECTORIES "${Gloo_INCLUDE_DIR}")
endif()
