tn_add_test(nn SOURCES convert.c modules.c)
