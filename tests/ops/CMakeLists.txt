# Both programs run on the device that TN_TEST_DEVICE names.
tn_add_test(ops SOURCES
  calls/checks.c calls/mutations.c calls/random_calls.c calls/recipe.c
  differences.c promotion.c random.c strides.c
  functions/fft_functions.c rows/fourier.c
  functions/attention_functions.c functions/index_functions.c functions/loss_functions.c functions/norm_functions.c
  functions/order_functions.c functions/pointwise_functions.c functions/product_functions.c
  functions/recurrent_functions.c functions/reduce_functions.c functions/resample_functions.c
  functions/shape_functions.c functions/window_functions.c
  rows/activations.c rows/attention.c rows/calculus.c rows/comparisons.c rows/contractions.c rows/creation.c
  rows/draws.c rows/dropouts.c rows/elementary.c rows/elementwise_losses.c rows/embeddings.c rows/indexing.c
  rows/joins.c rows/loss_scaling.c rows/losses.c rows/margin_losses.c rows/norms.c rows/optimizers.c rows/pointwise.c rows/poolings.c
  rows/products.c rows/rearrangements.c rows/recurrent.c rows/reductions.c rows/resampling.c rows/scans.c
  rows/searching.c rows/selections.c rows/shapes.c rows/sorting.c rows/statistics.c rows/views.c rows/windows.c
  functions/special_functions.c rows/special.c
  rows/chains.c
  functions/solver_functions.c rows/matrix_functions.c rows/solvers.c
  reconstructions.c rows/decompositions.c rows/matrix_norms.c
  rows/exported.c
  functions/quantized_functions.c rows/quantized.c
  rows/fused.c
  table/derivatives.c table/model.c table/sample.c table/table.c table/transforms.c table/trial.c table/values.c
  table/replay.c)
tn_add_test(traps SOURCES
  traps/attention_traps.c traps/basics.c traps/index_traps.c traps/norm_traps.c traps/order_traps.c
  traps/extreme_traps.c traps/special_traps.c
  traps/pointwise_traps.c traps/recurrent_traps.c traps/reduce_traps.c traps/resample_traps.c traps/window_traps.c)
