tn_add_test(layers
  SOURCES adaptive_softmax.c attention.c helpers.c layers.c models.c norms.c orthogonal.c recurrent.c transformers.c weight_norms.c windows.c)
