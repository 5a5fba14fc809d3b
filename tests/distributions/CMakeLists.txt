tn_add_test(distributions SOURCES bijections.c composition.c continuous.c counts.c misuse.c sampling.c vectors.c)
