target_sources(tensor PRIVATE scheduler.c)
