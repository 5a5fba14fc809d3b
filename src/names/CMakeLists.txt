target_sources(tensor PRIVATE interceptor.c labels.c names.c rules.c)
