tn_add_test(schedules SOURCES averages.c composites.c failures.c schedules.c states.c)
