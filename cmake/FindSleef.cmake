# Finds the SLEEF vector math library, and defines Sleef::sleef.
find_library(Sleef_LIBRARY sleef)
find_path(Sleef_INCLUDE_DIR sleef.h)
mark_as_advanced(Sleef_LIBRARY Sleef_INCLUDE_DIR)

include(FindPackageHandleStandardArgs)
find_package_handle_standard_args(Sleef REQUIRED_VARS Sleef_LIBRARY Sleef_INCLUDE_DIR
                                  REASON_FAILURE_MESSAGE "scripts/install-deps installs it (libsleef-dev).")

if(Sleef_FOUND AND NOT TARGET Sleef::sleef)
  add_library(Sleef::sleef UNKNOWN IMPORTED)
  set_target_properties(Sleef::sleef PROPERTIES IMPORTED_LOCATION "${Sleef_LIBRARY}"
                                                INTERFACE_INCLUDE_DIRECTORIES "${Sleef_INCLUDE_DIR}")
endif()
