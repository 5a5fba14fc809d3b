#!/usr/bin/env bash
# usage: run.sh PROGRAM FOLDER [LIBFUZZER_FLAG...]
# Runs one fuzz target from its seeds, under the caps. The folder keeps the corpus, and gets any input that fails.
set -euo pipefail
program=$(realpath "$1")
folder=$(realpath --canonicalize-missing "$2")
words=$(dirname "$(realpath "$0")")/${program##*/fuzz-}.dict

export TMPDIR=$folder/scratch OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1
export ASAN_OPTIONS=${ASAN_OPTIONS:-quarantine_size_mb=32:malloc_context_size=8}
export UBSAN_OPTIONS=${UBSAN_OPTIONS:-print_stacktrace=1}
rm -rf "$folder/seeds" "$TMPDIR"
mkdir -p "$folder"/{seeds,corpus} "$TMPDIR"
cd "$folder"
"$program" --write-seeds=seeds
# Given their folder, libFuzzer would take them in the file system's order.
seeds=$(printf '%s,' seeds/*)

# LeakSanitizer looks once, at the end. With -detect_leaks=1 it looks often, and finds which input leaks.
exec "$program" -rss_limit_mb=1024 -malloc_limit_mb=128 -timeout=30 -max_len=32768 -detect_leaks=0 -reload=0 \
    -dict="$words" -artifact_prefix="$folder/" -print_final_stats=1 -print_funcs=0 \
    -seed_inputs="${seeds%,}" "${@:3}" corpus
