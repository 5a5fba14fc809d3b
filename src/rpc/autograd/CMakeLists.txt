target_sources(tensor_rpc PRIVATE backward.c contexts.c crossings.c)
