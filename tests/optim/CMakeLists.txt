tn_add_test(optim SOURCES failures.c updates.c)
