target_sources(tensor PRIVATE
  attention/attention.c attention/primitives.c
  fft/frequencies.c fft/primitives.c fft/stft.c fft/transforms.c fft/windows.c
  fused/fused.c fused/packed.c fused/panels.c
  index/advanced.c index/embedding.c index/embedding_bag.c index/enumerations.c index/gather.c index/keys.c
  index/masks.c index/scatter.c index/scatter_gradients.c index/slices.c
  linalg/chains.c linalg/cholesky.c linalg/determinants.c linalg/exponential.c linalg/ldl.c linalg/lu.c linalg/solve.c
  linalg/triangular.c
  linalg/linalg.c
  losses/cross_entropy.c losses/ctc.c losses/losses.c losses/margins.c losses/probabilities.c losses/regression.c
  norms/backward.c norms/batch_norm.c norms/sample_norms.c norms/standardize.c norms/weight_norm.c
  checks.c loss_scaling.c ops.c optimizer_steps.c print.c read.c transform_rules.c
  order/histograms.c order/quantiles.c order/ranks.c order/searching.c order/sorting.c order/unique.c
  pointwise/activations.c pointwise/arithmetic.c pointwise/choose.c pointwise/compare.c pointwise/complex.c
  pointwise/dropout.c pointwise/functions.c pointwise/fused.c pointwise/gates.c pointwise/logic.c
  pointwise/piecewise.c pointwise/representation.c pointwise/rounding.c pointwise/rules.c pointwise/special.c
  pointwise/chain.c pointwise/trigonometry.c
  products/bilinear.c products/contractions.c products/grouped.c products/products.c products/vectors.c
  quantized/arguments.c quantized/conversions.c quantized/elementwise.c quantized/engine.c quantized/packing.c
  quantized/pooling.c quantized/products.c quantized/requantize.c quantized/weight_only.c
  random/distributions.c random/factories.c random/random.c random/sampling.c
  recurrent/cells.c recurrent/layers.c recurrent/packing.c recurrent/recurrence.c recurrent/stack.c recurrent/step.c
  recurrent/vendor.c
  reduce/calculus.c reduce/covariance.c reduce/distances.c reduce/extremes.c reduce/logsumexp.c reduce/moments.c
  reduce/prod.c reduce/reduce.c reduce/scans.c reduce/softmax.c reduce/sums.c reduce/truth.c reduce/vector_norms.c
  resample/grid.c resample/resize.c resample/shuffle.c resample/upsample.c
  shape/axes.c shape/copy.c shape/creation.c shape/diagonals.c shape/joins.c shape/padding.c shape/ranges.c
  shape/rearrange.c shape/reinterpret.c shape/replacements.c shape/reshape.c shape/splits.c shape/strided.c
  shape/sizes.c shape/views.c
  special/bessel.c special/gamma.c special/polynomials.c special/probability.c
  windows/average_pooling.c windows/backward.c windows/conv_primitives.c windows/convolution.c windows/max_pooling.c
  windows/patches.c windows/pool_primitives.c windows/pooling.c windows/window.c)
target_sources(tensor PRIVATE
  linalg/eigen.c linalg/householder.c linalg/least_squares.c linalg/matrix_norms.c linalg/qr.c linalg/rank.c
  linalg/spectral.c linalg/svd.c)
