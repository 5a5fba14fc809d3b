# Compiler settings for every target of the project.

# With no build type, the library is built as for Release. Another project's type is not ours to set, so there these
# folders alone get the flags, unless it has chosen a level of optimisation itself.
set(implies_release OFF)
if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  if(PROJECT_IS_TOP_LEVEL)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
  elseif(NOT CMAKE_C_FLAGS MATCHES "(^| )-O")
    set(implies_release ON)
    string(APPEND CMAKE_C_FLAGS " ${CMAKE_C_FLAGS_RELEASE}")
    add_compile_options($<$<NOT:$<COMPILE_LANGUAGE:C>>:-O2>)
  endif()
endif()
set(is_release $<OR:$<CONFIG:Release>,$<BOOL:${implies_release}>>)

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CUDA_STANDARD 17)
foreach(language C CXX CUDA)
  set(CMAKE_${language}_VISIBILITY_PRESET hidden)
endforeach()
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
if(PROJECT_IS_TOP_LEVEL)
  set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
endif()
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)

set(host_language "$<COMPILE_LANGUAGE:C,CXX>")
add_compile_definitions($<$<COMPILE_LANGUAGE:C>:_GNU_SOURCE>)
add_compile_options("$<${host_language}:-Wall;-Wextra;-Wshadow>"
                    "$<$<COMPILE_LANGUAGE:C>:-Wstrict-prototypes;-Wmissing-prototypes;-Wvla>")
# Every Arm chip has fused multiply-adds, and Clang would use them unasked in arithmetic that must round at each step.
string(REGEX MATCH "^(aarch64|arm64)$" is_arm "${CMAKE_SYSTEM_PROCESSOR}")
if(is_arm)
  add_compile_options($<${host_language}:-ffp-contract=off>)
endif()
if(TN_WERROR)
  add_compile_options($<${host_language}:-Werror>)
endif()
if(TN_SANITIZE)
  add_compile_options("$<${host_language}:-fsanitize=address,undefined;-fno-sanitize-recover=all;-g1>")
  add_link_options(-fsanitize=address,undefined)
  if(CMAKE_C_COMPILER_ID MATCHES Clang)
    add_compile_definitions($<${host_language}:__SANITIZE_ADDRESS__=1>) # as GCC does
    # These two need a run time that a C program does not link.
    add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-fno-sanitize=vptr,function>)
  endif()
endif()

# A library stays loaded after dlclose, since threads still have its destructors to run.
set(library_link_options LINKER:-z,nodelete)
# Clang leaves a sanitizer's symbols for the program to define.
if(NOT TN_SANITIZE AND NOT TN_SANITIZE_THREADS)
  list(APPEND library_link_options LINKER:-z,defs)
endif()

# TLS descriptors make a thread's context cheap to find. After dlopen they are safe only as src/core/context.c arranges,
# so the other libraries that have TLS go without.
include(CheckCCompilerFlag)
check_c_compiler_flag(-mtls-dialect=gnu2 TN_HAS_TLS_DESCRIPTORS)
if(TN_HAS_TLS_DESCRIPTORS)
  set(goes_without "$<IN_LIST:$<TARGET_PROPERTY:NAME>,tensor_rpc$<SEMICOLON>tensor_cuda>")
  add_compile_options("$<$<AND:${host_language},$<NOT:${goes_without}>>:-mtls-dialect=gnu2>")
endif()
# Calls between the library's own exported functions need not go through the PLT.
add_compile_options($<${host_language}:-fno-semantic-interposition>)
