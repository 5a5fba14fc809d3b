target_sources(tensor_rpc PRIVATE passes.c pipeline.c stage.c)
