tn_add_test(core SOURCES allocator.c data.c dtypes.c errors.c generators.c handles.c lists.c objects.c printing.c releasing.c
            scopes.c threads.c)
