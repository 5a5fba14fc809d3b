tn_add_test(data SOURCES datasets.c fixtures.c loaders.c resuming.c samplers.c workers.c)
