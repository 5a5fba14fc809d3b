find_package(PkgConfig REQUIRED)
pkg_check_modules(PCRE2 REQUIRED IMPORTED_TARGET libpcre2-8)
add_executable(gpt2 config.c generate.c main.c merges.c model.c options.c tokenizer.c train.c vocabulary.c weights.c)
target_link_libraries(gpt2 PRIVATE example-support PkgConfig::PCRE2 m)
