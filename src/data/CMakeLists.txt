target_sources(tensor PRIVATE
  collate.c
  combined.c
  dataset.c
  epoch.c
  loader.c
  loader_state.c
  prefetch.c
  samplers.c
  support.c)
