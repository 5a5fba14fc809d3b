tn_add_test(dispatch SOURCES calls.c custom.c interceptors.c)
