target_sources(tensor_distributed PRIVATE accord.c exchange.c fsdp.c full_state.c gradients.c passes.c plan.c resume.c
                                          zero.c zero_state.c)
