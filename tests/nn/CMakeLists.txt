tn_add_test(nn SOURCES convert.c layers.c modules.c)
