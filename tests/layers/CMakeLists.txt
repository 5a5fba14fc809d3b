tn_add_test(layers SOURCES layers.c)
