target_sources(tensor PRIVATE
  backward.c
  checkpoint.c
  engine.c
  function.c
  gradcheck.c
  hooks.c
  inspect.c
  leaf.c
  node.c
  rewrite.c
  saved.c
  step.c
  tape.c
  wrapped.c)
