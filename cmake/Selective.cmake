# Selective builds; see docs/deployment.md.
#
# Every source is compiled whatever is chosen, with a section for each function. selective/choose.cmake follows the
# references between those sections to find what the chosen ops need, and writes that to selection.h. From it, two files
# named selected.c make shorter tables, which take the place of the full ones. The linker drops what nothing reaches.
include(CheckCSourceCompiles)

set(selective OFF)
if(NOT "${TN_OPS}${TN_FEATURES}${TN_CPU_ISAS}" STREQUAL "")
  set(selective ON)
  message(STATUS "A selective build has no tests, programs or distributed libraries, which need the whole library")
  set(TN_BUILD_TESTS OFF)
  set(TN_BUILD_PROGRAMS OFF)
  set(TN_DISTRIBUTED OFF)
  set(TN_RPC OFF)
endif()

set(required_layers core dispatch autograd ops)

function(tn_require_among option)
  foreach(name IN LISTS ${option})
    if(NOT name IN_LIST ARGN)
      list(JOIN ARGN ", " choices)
      message(FATAL_ERROR "${option} has \"${name}\", but the choices are: ${choices}")
    endif()
  endforeach()
endfunction()

# Applies the options to the target `tensor`, which has all its sources by now.
function(tn_apply_selection)
  if(TN_SANITIZE OR TN_SANITIZE_THREADS)
    message(FATAL_ERROR "A selective build cannot have the sanitizers")
  endif()
  get_property(layers DIRECTORY ${PROJECT_SOURCE_DIR}/src PROPERTY SUBDIRECTORIES)
  list(TRANSFORM layers REPLACE ".*/" "")
  list(REMOVE_ITEM layers ${required_layers})
  tn_require_among(TN_FEATURES ${layers} none)
  set(isas baseline)
  if(TARGET tensor-cpu-avx2)
    list(APPEND isas avx2 avx512)
  elseif(is_arm)
    list(APPEND isas neon)
  endif()
  tn_require_among(TN_CPU_ISAS ${isas})
  list(TRANSFORM TN_CPU_ISAS REPLACE neon baseline) # NEON is Arm's baseline, and its tables have that name

  set(ops "")
  if(NOT TN_OPS STREQUAL "")
    get_filename_component(ops "${TN_OPS}" ABSOLUTE BASE_DIR ${CMAKE_SOURCE_DIR})
    if(NOT EXISTS "${ops}" OR IS_DIRECTORY "${ops}")
      message(FATAL_ERROR "TN_OPS is ${ops}, which is not a file")
    endif()
  elseif(TN_FEATURES STREQUAL "")
    set(TN_FEATURES ${layers})
  endif()
  tn_make_selective(tensor OPS "${ops}" LAYERS ${TN_FEATURES} ISAS ${TN_CPU_ISAS} GRADIENTS ${TN_OPS_GRADIENTS})
endfunction()

# Adds an object library whose sources have the settings that they have in the target `like`.
function(tn_add_objects_like like name)
  add_library(${name} OBJECT ${ARGN})
  target_include_directories(${name} PRIVATE $<TARGET_PROPERTY:${like},INCLUDE_DIRECTORIES>)
  target_compile_definitions(${name} PRIVATE $<TARGET_PROPERTY:${like},COMPILE_DEFINITIONS>)
  foreach(source IN LISTS ARGN)
    foreach(setting INCLUDE_DIRECTORIES COMPILE_DEFINITIONS COMPILE_OPTIONS)
      get_property(value SOURCE ${source} TARGET_DIRECTORY ${like} PROPERTY ${setting})
      set_property(SOURCE ${source} PROPERTY ${setting} ${value})
    endforeach()
  endforeach()
endfunction()

function(tn_add_selective_objects name)
  tn_add_objects_like(tensor ${name} ${ARGN})
  target_compile_definitions(${name} PRIVATE TN_SELECTIVE)
  target_compile_options(${name} PRIVATE -ffunction-sections -fdata-sections)
  get_target_property(libraries tensor LINK_LIBRARIES)
  target_link_libraries(${name} PRIVATE ${libraries})
endfunction()

# Every op needs the loops that compute in double, integers and complex numbers, but few models spend time in them.
# This compiles them again for size, and changes `kernels` and `kernel_targets` to match.
function(tn_shrink_cold_loops target)
  set(cold "loops/(doubles|integers|complexes|[a-z]+_doubles)\\.c")
  set(objects "")
  foreach(part IN LISTS kernel_targets)
    get_target_property(sources ${part} SOURCES)
    list(FILTER sources INCLUDE REGEX "^${cold}$")
    list(TRANSFORM sources PREPEND ${PROJECT_SOURCE_DIR}/kernels/cpu/)
    if(NOT sources OR (part MATCHES "-cpu-(baseline|avx2|avx512)$" AND arg_ISAS AND NOT CMAKE_MATCH_1 IN_LIST arg_ISAS))
      list(APPEND objects $<TARGET_OBJECTS:${part}>)
      continue()
    endif()
    string(REGEX REPLACE "^tensor" ${target}-small small ${part})
    tn_add_objects_like(${part} ${small} ${sources})
    target_compile_options(${small} PRIVATE $<TARGET_PROPERTY:${part},COMPILE_OPTIONS> -Os)
    set_target_properties(${small} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
    list(APPEND objects "$<FILTER:$<TARGET_OBJECTS:${part}>,EXCLUDE,${cold}>" $<TARGET_OBJECTS:${small}>)
    list(APPEND kernel_targets ${small})
  endforeach()
  set(kernels ${objects} PARENT_SCOPE)
  set(kernel_targets ${kernel_targets} PARENT_SCOPE)
endfunction()

# Adds the step that writes selection.h, exports.map and ops.txt into `folder`.
function(tn_add_choosing_step target folder)
  if(NOT CMAKE_READELF)
    message(FATAL_ERROR "A selective build needs readelf, from binutils")
  endif()
  file(GENERATE OUTPUT ${folder}/request.cmake CONTENT "
set(ROOT [==[${PROJECT_SOURCE_DIR}]==])
set(READELF [==[${CMAKE_READELF}]==])
set(OPS_FILE [==[${arg_OPS}]==])
set(REQUIRED_LAYERS ${required_layers})
set(LAYERS ${arg_LAYERS})
set(ISAS ${arg_ISAS})
set(GRADIENTS [==[${arg_GRADIENTS}]==])
set(OBJECTS [==[$<TARGET_OBJECTS:${target}-objects>]==])
set(KERNEL_OBJECTS [==[${kernels}]==])
")
  set(scripts ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/selective)
  add_custom_command(
    OUTPUT ${folder}/selection.h ${folder}/exports.map ${folder}/ops.txt
    COMMAND ${CMAKE_COMMAND} -P ${scripts}/choose.cmake
    WORKING_DIRECTORY ${folder}
    DEPENDS ${arg_OPS} ${folder}/request.cmake ${scripts}/choose.cmake ${scripts}/objects.cmake
            ${PROJECT_SOURCE_DIR}/abi/tensor.map
            ${target}-objects $<TARGET_OBJECTS:${target}-objects> ${kernel_targets} ${kernels}
    COMMENT "Choosing ops and kernels"
    VERBATIM)
endfunction()

# tn_make_selective(TARGET [OPS file] [LAYERS folder...] [ISAS name...] [GRADIENTS bool] [UNREACHED folder...])
# Gives a shared library a part of what the target `tensor` has; it may be that target. The folders of src/ in UNREACHED
# are not even compiled.
function(tn_make_selective target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "OPS;GRADIENTS" "LAYERS;ISAS;UNREACHED")
  if(arg_OPS AND NOT arg_LAYERS)
    set(arg_LAYERS io graph)
  endif()
  if(arg_OPS AND NOT arg_ISAS AND TARGET tensor-cpu-avx2)
    set(arg_ISAS avx2)
  endif()
  # What is read is machine code, which objects for link-time optimisation lack.
  set(CMAKE_INTERPROCEDURAL_OPTIMIZATION OFF)

  get_target_property(sources tensor SOURCES)
  set(kernels ${sources})
  list(FILTER kernels INCLUDE REGEX "TARGET_OBJECTS")
  string(REGEX REPLACE "\\$<TARGET_OBJECTS:([^>]+)>" "\\1" kernel_targets "${kernels}")
  list(FILTER sources EXCLUDE REGEX "TARGET_OBJECTS|/src/init\\.c$")
  foreach(layer IN LISTS arg_UNREACHED)
    list(FILTER sources EXCLUDE REGEX "/src/${layer}/")
  endforeach()

  set(folder ${CMAKE_CURRENT_BINARY_DIR}/selection)
  tn_add_selective_objects(${target}-objects ${sources})
  tn_add_selective_objects(${target}-tables ${PROJECT_SOURCE_DIR}/src/init.c ${PROJECT_SOURCE_DIR}/src/selected.c
                        ${PROJECT_SOURCE_DIR}/kernels/cpu/selected.c ${folder}/selection.h)
  target_include_directories(${target}-tables PRIVATE ${folder} ${PROJECT_SOURCE_DIR}/kernels)
  if(arg_OPS)
    # Tables for unwinding the stack would be a seventh of the library.
    target_compile_options(${target}-objects PRIVATE -Os -fno-asynchronous-unwind-tables -fno-unwind-tables)
    target_link_options(${target} PRIVATE LINKER:--script=${PROJECT_SOURCE_DIR}/cmake/selective/no_unwinding.ld)
    tn_shrink_cold_loops(${target})
  endif()
  tn_add_choosing_step(${target} ${folder})

  # Of two definitions the linker takes the first, so the short tables come first.
  set_property(TARGET ${target} PROPERTY SOURCES $<TARGET_OBJECTS:${target}-tables> $<TARGET_OBJECTS:${target}-objects>
                                                 ${kernels})
  target_link_options(${target} PRIVATE LINKER:--allow-multiple-definition LINKER:--gc-sections LINKER:--as-needed
                      LINKER:--version-script=${folder}/exports.map)
  set_property(TARGET ${target} APPEND PROPERTY LINK_DEPENDS ${folder}/exports.map)
  set_target_properties(${target} ${kernel_targets} PROPERTIES
    LINKER_LANGUAGE C INTERPROCEDURAL_OPTIMIZATION OFF INTERPROCEDURAL_OPTIMIZATION_RELEASE OFF)

  # A linker that cannot pack them for this machine only warns.
  set(CMAKE_REQUIRED_LINK_OPTIONS LINKER:--fatal-warnings LINKER:-z,pack-relative-relocs)
  check_c_source_compiles("#include <features.h>\nint main(void) { char has[__GLIBC_PREREQ(2, 36) ? 1 : -1]; }"
                          TN_LOADS_PACKED_RELOCATIONS)
  if(TN_LOADS_PACKED_RELOCATIONS)
    target_link_options(${target} PRIVATE LINKER:-z,pack-relative-relocs)
  endif()
endfunction()
