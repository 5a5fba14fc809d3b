target_sources(tensor_rpc PRIVATE optimizer.c owner.c remote_module.c)
