target_sources(tensor PRIVATE activations.c layers.c)
