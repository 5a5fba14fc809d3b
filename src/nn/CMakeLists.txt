target_sources(tensor PRIVATE
  address_map.c
  backward_hooks.c
  changes.c
  clone.c
  convert.c
  forward.c
  functional.c
  hooks.c
  init.c
  load.c
  members.c
  module.c
  parametrize.c
  stand_ins.c
  state.c
  summary.c
  tree.c)
