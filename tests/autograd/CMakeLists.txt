tn_add_test(autograd SOURCES backward.c failures.c writes.c)
