tn_add_test(amp SOURCES autocast.c cast_cache.c custom.c scaler.c)
