target_sources(tensor PRIVATE
  capture.c cuda_graph.c edit.c effects.c interpret.c module.c operands.c optimize.c print.c program.c rewrite.c)
