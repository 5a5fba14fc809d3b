target_sources(tensor PRIVATE bijector.c bijectors.c composites.c discrete.c distribution.c gamma.c kl.c
                              location_scale.c methods.c multivariate_normal.c support.c von_mises.c)
