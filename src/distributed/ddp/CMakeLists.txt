target_sources(
  tensor_distributed
  PRIVATE broadcast.c
          buckets.c
          comm_hooks.c
          ddp.c
          join.c
          join_state.c
          power_sgd.c
          reducer.c
          same_model.c
          sync_batch_norm.c)
