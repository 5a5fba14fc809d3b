target_sources(tensor PRIVATE
  backward.c
  engine.c
  leaf.c
  node.c
  rewrite.c
  step.c
  tape.c)
