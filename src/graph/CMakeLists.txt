target_sources(tensor PRIVATE
  cuda_graph.c)
