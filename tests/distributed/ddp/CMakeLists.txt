tn_add_test(ddp LIBRARIES test-ranks ENVIRONMENT OMP_NUM_THREADS=1
            SOURCES comm_hooks.c failures.c gradients.c join.c models.c power_sgd.c sync_batch_norm.c training.c)
