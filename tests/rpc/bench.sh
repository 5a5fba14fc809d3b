#!/usr/bin/env bash
# tensor-bench-rpc runs its workloads under tensor-run, with and without a secret. No time is judged.
bench=$(realpath "$2")
# shellcheck source=tests/programs/expect.sh
source "$(dirname "$0")/../programs/expect.sh"

number='[0-9]+\.[0-9]+'
expect 0 "^zeromq +float32 +25 +$number " -n 2 "$bench" --steps 1
[[ $(grep --count '^call ' output) == 1 ]]
TN_RPC_SECRET='a secret for one test' expect 0 "^\{\"name\": \"call\", .*\"samples\": 7," -n 3 "$bench" --steps 7 --json call

program=$bench
expect 1 'no workload is named "calls"' calls
