target_sources(tensor PRIVATE adamw.c optimizer.c scheduler.c sgd.c step.c)
