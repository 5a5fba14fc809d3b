target_sources(tensor PRIVATE
  args.c
  bind.c
  call.c
  execute.c
  interceptor.c
  kernel.c
  library.c
  loop.c
  registry.c
  results.c
  schema.c)
