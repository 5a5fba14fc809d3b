tn_add_test(optim SOURCES clipping.c closures.c custom.c failures.c groups.c methods.c partitions.c state.c updates.c)
