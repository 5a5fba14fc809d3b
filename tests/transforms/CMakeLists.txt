tn_add_test(transforms SOURCES batches.c derivatives.c networks.c nesting.c writing.c)
