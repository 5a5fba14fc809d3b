target_sources(tensor PRIVATE
  activations.c
  adaptive_pooling.c
  adaptive_softmax.c
  arguments.c
  attention.c
  convolutions.c
  draft.c
  dropouts.c
  embeddings.c
  linear.c
  norms.c
  pooling.c
  recurrent.c
  reshaping.c
  running_norms.c
  transformer.c
  window.c)
