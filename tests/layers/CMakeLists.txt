tn_add_test(layers SOURCES attention.c helpers.c layers.c norms.c recurrent.c transformers.c windows.c)
