target_sources(tensor PRIVATE
  capture.c cuda_graph.c edit.c effects.c interpret.c module.c operands.c optimize.c passes.c print.c program.c
  rewrite.c)
target_sources(tensor PRIVATE
  runner/chains.c runner/constants.c runner/launch.c runner/outputs.c runner/placement.c runner/plan.c runner/record.c
  runner/replay.c runner/report.c runner/runner.c runner/signature.c)
target_sources(tensor PRIVATE
  package/bundle.c package/fields.c package/load.c package/read.c package/tensors.c package/values.c package/write.c
  pt2/calls.c pt2/encoder.c pt2/guards.c pt2/inputs.c pt2/model.c pt2/nodes.c pt2/outputs.c pt2/renamings.c
  pt2/state.c pt2/subgraphs.c pt2/trees.c pt2/values.c)
target_sources(tensor PRIVATE pack_quantized.c)
target_sources(tensor PRIVATE batches.c examples.c fold_norms.c fuse.c fuse_attention.c layouts.c pack.c products.c)
