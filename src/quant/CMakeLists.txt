target_sources(tensor PRIVATE convert.c histogram.c layers.c normalize.c observer.c prepare.c qconfig.c
                              recipe.c survey.c weights.c)
