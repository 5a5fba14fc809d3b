target_sources(tensor PRIVATE events.c gpu_time.c profiler.c sources.c table.c trace.c)
