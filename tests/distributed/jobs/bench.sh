#!/usr/bin/env bash
# tensor-bench-distributed runs its workloads, and only the first rank reports. No time is judged.
bench=$(realpath "$2")
# shellcheck source=tests/programs/expect.sh
source "$(dirname "$0")/../../programs/expect.sh"

number='[0-9]+\.[0-9]+'
expect 0 "^mlp +float32 +128 +$number " -n 2 "$bench" --steps 1 all_reduce mlp
[[ $(grep --count '^all_reduce ' output) == 1 ]]
expect 0 "^\{\"name\": \"mlp_tiny\", \"ms\": $number, .*\"samples\": 7," -n 3 "$bench" --steps 7 --json mlp_tiny

program=$bench
expect 1 'no workload is named "mlps"' mlps
expect 1 'steps takes a whole number' --steps 0
