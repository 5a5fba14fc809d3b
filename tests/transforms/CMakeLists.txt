tn_add_test(transforms SOURCES constrained.c batches.c derivatives.c networks.c nesting.c writing.c)
