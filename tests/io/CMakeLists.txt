tn_add_test(io LIBRARIES PkgConfig::LIBZIP PkgConfig::JANSSON
            SOURCES dlpack.c documents.c limits.c numpy.c pt.c safetensors.c saving.c scratch.c shards.c zips.c)
target_include_directories(test-io SYSTEM PRIVATE ${DLPACK_INCLUDE_DIR})
