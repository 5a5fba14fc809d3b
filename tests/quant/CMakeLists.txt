tn_add_test(quant SOURCES layers.c models.c observers.c packages.c programs.c static.c training.c)
