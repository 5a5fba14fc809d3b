target_sources(tensor PRIVATE
  backward.c
  checkpoint.c
  engine.c
  function.c
  grad_table.c
  gradcheck.c
  hooks.c
  inspect.c
  leaf.c
  node.c
  rewrite.c
  saved.c
  step.c
  stepwise.c
  tape.c
  wrapped.c)
