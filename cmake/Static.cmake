# libtensor.a. It holds one object, which is linked from those of libtensor.so. So it is machine code that any compiler
# can link, no constructor can be left behind, and every name but the API's can be made local.
get_target_property(kernel_objects tensor SOURCES)
list(FILTER kernel_objects INCLUDE REGEX "TARGET_OBJECTS")

separate_arguments(merge_options UNIX_COMMAND "${CMAKE_C_FLAGS}")
if(CMAKE_C_COMPILER_TARGET)
  list(APPEND merge_options ${CMAKE_C_COMPILE_OPTIONS_TARGET}${CMAKE_C_COMPILER_TARGET})
endif()
if(CMAKE_C_COMPILER_ID STREQUAL GNU)
  list(APPEND merge_options -flinker-output=nolto-rel)
endif()
set(lto $<TARGET_PROPERTY:tensor,INTERPROCEDURAL_OPTIMIZATION>
        $<TARGET_PROPERTY:tensor,INTERPROCEDURAL_OPTIMIZATION_$<UPPER_CASE:$<CONFIG>>>)
list(TRANSFORM lto REPLACE ".+" "$<BOOL:\\0>")
list(JOIN lto , lto)

# A shared library's constructors run before any of the program's. Here that takes a priority, which is in the name of
# their section.
set(merged ${PROJECT_BINARY_DIR}/static/$<CONFIG>/tensor.o)
add_custom_command(
  OUTPUT ${merged}
  COMMAND ${CMAKE_COMMAND} -E make_directory ${PROJECT_BINARY_DIR}/static/$<CONFIG>
  COMMAND ${CMAKE_C_COMPILER} ${merge_options} "$<$<OR:${lto}>:${CMAKE_C_COMPILE_OPTIONS_IPO}>" -r -nostdlib
          $<TARGET_OBJECTS:tensor> ${kernel_objects} -o ${merged}
  COMMAND ${CMAKE_OBJCOPY} --localize-hidden --rename-section .init_array=.init_array.00102 ${merged}
  DEPENDS tensor
  COMMENT "Merging the objects of libtensor.a"
  COMMAND_EXPAND_LISTS VERBATIM)

# What a program must link beside it. These are flags and not targets, since they must name the very libraries that
# the objects were built for: another compiler would choose its own OpenMP, and the system its own OpenBLAS.
set(static_link_flags "")
list(FILTER OpenMP_C_LIBRARIES EXCLUDE REGEX pthread)
foreach(file IN LISTS OpenBLAS_LIBRARY Sleef_LIBRARY OpenMP_C_LIBRARIES JANSSON_LINK_LIBRARIES LIBZIP_LINK_LIBRARIES
                      ZLIB_LIBRARIES)
  string(REPLACE "${CMAKE_SYSROOT}/" / file ${file})
  cmake_path(GET file PARENT_PATH folder)
  if(NOT folder MATCHES "^(/usr)?/lib(64)?(/${CMAKE_LIBRARY_ARCHITECTURE}|/gcc.*)?$")
    list(APPEND static_link_flags -L${folder} -Wl,-rpath,${folder})
  endif()
  cmake_path(GET file STEM name)
  string(REGEX REPLACE "^lib" -l name ${name})
  list(APPEND static_link_flags ${name})
endforeach()
list(APPEND static_link_flags -lm -ldl -pthread)

add_library(tensor_static STATIC ${optional} ${merged})
add_library(tensor::static ALIAS tensor_static)
set_target_properties(tensor_static PROPERTIES OUTPUT_NAME tensor EXPORT_NAME static LINKER_LANGUAGE C
                      ARCHIVE_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY} INTERPROCEDURAL_OPTIMIZATION OFF)
target_include_directories(tensor_static INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_link_libraries(tensor_static INTERFACE ${static_link_flags})
