tn_add_test(names SOURCES naming.c rules.c)
