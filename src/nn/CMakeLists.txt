target_sources(tensor PRIVATE activations.c convert.c forward.c layers.c module.c tree.c)
