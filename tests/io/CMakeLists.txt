tn_add_test(io SOURCES safetensors.c scratch.c shards.c)
