# The table of functions comes from the headers of the libraries that are built, so a new one is tested at once.
set(libraries tensor)
set(sources arguments.c attempt.c functions.c objects.c rules.c stages.c sweep.c tensors.c values.c)
if(TARGET tensor_distributed)
  list(APPEND libraries tensor_distributed)
endif()
if(TARGET tensor_rpc)
  list(APPEND libraries tensor_rpc)
endif()
set(definitions HAS_DISTRIBUTED=$<TARGET_EXISTS:tensor_distributed> HAS_RPC=$<TARGET_EXISTS:tensor_rpc>)

file(GLOB_RECURSE headers CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/include/*.h)
add_custom_command(OUTPUT function_table.c DEPENDS list-functions list-functions.awk api.h ${headers}
                   COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/list-functions function_table.c ${CMAKE_C_COMPILER}
                           -I${PROJECT_SOURCE_DIR}/include "-D$<JOIN:${definitions},;-D>"
                   COMMAND_EXPAND_LISTS VERBATIM)
list(TRANSFORM libraries REPLACE ".+" "$<TARGET_FILE:\\0>" OUTPUT_VARIABLE files)
add_custom_command(OUTPUT exports.txt DEPENDS ${libraries} VERBATIM
                   COMMAND ${CMAKE_NM} --dynamic --defined-only ${files} > exports.txt)

set(table ${CMAKE_CURRENT_BINARY_DIR}/function_table.c)
set_source_files_properties(${table} PROPERTIES COMPILE_OPTIONS "-O0;-fno-lto;-fno-sanitize=all;-Wno-unused-parameter")
tn_add_test(misuse SOURCES ${sources} peers.c ${table} exports.txt LIBRARIES ${libraries} ${CMAKE_DL_LIBS})
target_compile_definitions(test-misuse PRIVATE ${definitions} EXPORTS="${CMAKE_CURRENT_BINARY_DIR}/exports.txt")
