target_sources(tensor PRIVATE convert.c forward.c module.c tree.c)
