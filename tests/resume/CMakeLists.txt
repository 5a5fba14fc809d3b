add_library(test-run OBJECT run.c ../io/scratch.c)
target_link_libraries(test-run PUBLIC test-support)

tn_add_test(resume SOURCES checkpoints.c version_1.c LIBRARIES test-run)
target_compile_definitions(test-resume PRIVATE VERSION_1_FILE="${CMAKE_CURRENT_SOURCE_DIR}/version_1.safetensors")

# These fork, which a process that has used a GPU cannot, so they are a program of their own.
tn_add_test(resume-crashes SOURCES crashes.c disk.c LIBRARIES test-run)
