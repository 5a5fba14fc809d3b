tn_add_test(nn SOURCES containers.c convert.c fixtures.c functional.c init.c module_hooks.c modules.c parametrizations.c
  state_dicts.c summaries.c)
