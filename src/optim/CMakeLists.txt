target_sources(tensor PRIVATE
  adafactor.c adam.c adaptive.c clip.c custom.c fused.c lbfgs.c line_search.c muon.c optimizer.c options.c partition.c sgd.c
  state.c state_dict.c step.c)
