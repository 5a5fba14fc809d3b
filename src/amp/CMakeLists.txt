target_sources(tensor PRIVATE autocast.c cast_cache.c function.c)
