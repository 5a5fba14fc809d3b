tn_add_test(autograd SOURCES backward.c checkpoints.c failures.c functions.c grad_tables.c hooks.c programs.c stepwise.c writes.c)
