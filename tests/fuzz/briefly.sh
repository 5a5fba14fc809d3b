#!/usr/bin/env bash
# usage: briefly.sh PROGRAM FOLDER RUNS
# Gives a fuzz target the same inputs each time: it starts from the seeds alone, and takes no hints from comparisons,
# whose operands may be addresses.
set -euo pipefail
rm -rf "$2/corpus"
exec "$(dirname "$0")/run.sh" "$1" "$2" -seed=1 -runs="$3" -use_cmp=0 -use_memmem=0 -verbosity=0
