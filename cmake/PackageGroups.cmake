# CPack reads this for each kind of package. Tarballs go by groups of components, and .deb files by components.
if(CPACK_GENERATOR STREQUAL DEB)
  set(CPACK_COMPONENTS_GROUPING IGNORE)
  set(CPACK_COMPONENT_INCLUDE_TOPLEVEL_DIRECTORY OFF)
endif()
