target_sources(tensor PRIVATE
  capture.c cuda_graph.c edit.c effects.c interpret.c module.c operands.c optimize.c print.c program.c rewrite.c)
target_sources(tensor PRIVATE
  runner/chains.c runner/constants.c runner/launch.c runner/outputs.c runner/placement.c runner/plan.c runner/record.c
  runner/replay.c runner/report.c runner/runner.c runner/signature.c)
