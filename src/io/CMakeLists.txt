target_sources(tensor PRIVATE fault.c input.c json.c load.c metadata.c output.c safetensors_read.c safetensors_write.c
                              shards_read.c shards_write.c)
