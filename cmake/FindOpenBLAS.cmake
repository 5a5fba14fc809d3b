# Finds OpenBLAS, and defines OpenBLAS::OpenBLAS.
#
# Debian keeps each threading variant in a folder of its own, and points libopenblas.so.0 at the pthread one if that is
# installed. The OpenMP variant shares our thread pool, so it is tried first, and linking it by its full path puts its
# folder in the RUNPATH.
find_library(OpenBLAS_LIBRARY openblas PATH_SUFFIXES openblas-openmp openblas-pthread openblas-serial)
get_filename_component(openblas_folder "${OpenBLAS_LIBRARY}" DIRECTORY)
get_filename_component(openblas_variant "${openblas_folder}" NAME)
find_path(OpenBLAS_INCLUDE_DIR openblas_config.h PATH_SUFFIXES ${openblas_variant} openblas)
mark_as_advanced(OpenBLAS_LIBRARY OpenBLAS_INCLUDE_DIR)

include(FindPackageHandleStandardArgs)
find_package_handle_standard_args(OpenBLAS REQUIRED_VARS OpenBLAS_LIBRARY OpenBLAS_INCLUDE_DIR
                                  REASON_FAILURE_MESSAGE "scripts/install-deps installs it (libopenblas-openmp-dev).")

if(OpenBLAS_FOUND AND NOT TARGET OpenBLAS::OpenBLAS)
  add_library(OpenBLAS::OpenBLAS UNKNOWN IMPORTED)
  set_target_properties(OpenBLAS::OpenBLAS PROPERTIES IMPORTED_LOCATION "${OpenBLAS_LIBRARY}"
                                                      INTERFACE_INCLUDE_DIRECTORIES "${OpenBLAS_INCLUDE_DIR}")
endif()
