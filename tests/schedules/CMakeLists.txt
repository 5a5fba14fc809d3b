tn_add_test(schedules SOURCES schedules.c)
