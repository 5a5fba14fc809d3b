# A plain program cannot load a library that was built with the sanitizers.
if(TN_INSTALL AND NOT TN_SANITIZE AND NOT IS_ABSOLUTE ${CMAKE_INSTALL_LIBDIR})
  add_test(NAME install COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check ${PROJECT_BINARY_DIR} ${CMAKE_INSTALL_LIBDIR})
endif()
