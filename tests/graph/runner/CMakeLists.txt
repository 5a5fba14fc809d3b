tn_add_test(runner SOURCES chains.c effects.c fallbacks.c memory.c plans.c twins.c)
