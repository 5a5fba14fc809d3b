# Both programs run on the device that TN_TEST_DEVICE names.
tn_add_test(ops SOURCES
  table/derivatives.c table/model.c table/sample.c table/table.c table/trial.c table/values.c
  rows/activations.c rows/creation.c rows/joins.c rows/losses.c rows/optimizers.c rows/pointwise.c rows/products.c
  rows/contractions.c rows/rearrangements.c rows/reductions.c rows/shapes.c rows/views.c rows/windows.c
  differences.c functions.c promotion.c random.c strides.c)
tn_add_test(traps SOURCES traps.c)
