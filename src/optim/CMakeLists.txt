target_sources(tensor PRIVATE adamw.c optimizer.c sgd.c step.c)
