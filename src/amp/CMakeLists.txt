target_sources(tensor PRIVATE autocast.c cast_cache.c function.c scaler.c scaler_state.c)
