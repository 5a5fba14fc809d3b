add_executable(tensor-run main.c flags.c machines.c ranks.c ../support.c)
target_include_directories(tensor-run PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(tensor-run PRIVATE tensor::distributed m)
