tn_add_test(optim SOURCES failures.c schedules.c updates.c)
