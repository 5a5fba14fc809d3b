tn_add_test(profiler SOURCES events.c outputs.c LIBRARIES PkgConfig::JANSSON)
