# These programs replace malloc, which ThreadSanitizer does not allow, and start threads in a child, which qemu does not.
if(TN_SANITIZE_THREADS OR CMAKE_CROSSCOMPILING)
  return()
endif()

add_library(test-sweep OBJECT notes.c refusals.c run.c sweep.c)
target_link_libraries(test-sweep PUBLIC test-support)
# A scenario leaves out the members that it has no use for.
target_compile_options(test-sweep PUBLIC -Wno-missing-field-initializers)
set_property(SOURCE refusals.c PROPERTY COMPILE_OPTIONS -fno-sanitize=all -fno-builtin)
set_property(SOURCE refusals.c PROPERTY COMPILE_DEFINITIONS $<$<BOOL:${TN_SANITIZE}>:BENEATH_A_SANITIZER>)

tn_add_test(faults LABELS faults LIBRARIES test-sweep PkgConfig::LIBZIP
            SOURCES files.c harness.c modules.c optimizers.c programs.c trainer.c training.c ../io/scratch.c ../io/zips.c)
target_compile_definitions(test-faults PRIVATE SAMPLE_EXPORT="${PROJECT_SOURCE_DIR}/tests/graph/files/sample.pt2")
tn_add_test(faults-first-use LABELS faults LIBRARIES test-sweep SOURCES first_use.c)

if(TARGET tensor_rpc)
  tn_add_test(faults-peers LABELS faults LIBRARIES test-sweep tensor::rpc SOURCES peers.c ../io/scratch.c)
endif()
