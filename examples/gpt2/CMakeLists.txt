find_package(PkgConfig REQUIRED)
pkg_check_modules(PCRE2 REQUIRED IMPORTED_TARGET libpcre2-8)
add_library(gpt2-model STATIC config.c merges.c model.c tokenizer.c vocabulary.c weights.c)
target_link_libraries(gpt2-model PUBLIC example-support PkgConfig::PCRE2 m)

add_executable(gpt2 evaluate.c generate.c main.c options.c train.c)
target_link_libraries(gpt2 PRIVATE gpt2-model)

if(TARGET tensor_distributed)
  add_executable(gpt2_fsdp fsdp.c)
  target_link_libraries(gpt2_fsdp PRIVATE gpt2-model tensor::distributed)
endif()
