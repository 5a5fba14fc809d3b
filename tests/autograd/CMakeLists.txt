tn_add_test(autograd SOURCES backward.c checkpoints.c failures.c functions.c hooks.c programs.c writes.c)
