target_sources(tensor PRIVATE
  batching.c derivatives.c func.c intercept.c jacobians.c lowering.c passes.c tangents.c vmap.c wrap.c)
