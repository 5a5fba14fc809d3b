tn_add_test(graph SOURCES capture.c editing.c optimizing.c patterns.c)
