target_sources(tensor PRIVATE average.c change.c composites.c cycles.c decays.c fields.c functions.c plateau.c
                              scheduler.c state.c swa_lr.c update_bn.c)
