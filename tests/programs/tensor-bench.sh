#!/usr/bin/env bash
# tensor-bench runs its workloads, prints both of its forms, and refuses bad options. No time is judged.
# shellcheck source=tests/programs/expect.sh
source "$(dirname "$0")/expect.sh"

number='[0-9]+\.[0-9]+'
expect 0 "^\{\"name\": \"chain\", \"ms\": $number, \"peak_mb\": $number, \"tensor_mb\": $number\}$" \
    --json --seconds 0 chain
read -ra workloads <<<"${WORKLOADS:-}"
expect 0 "^transpose +$number +$number " --seconds 0 "${workloads[@]}"
expect 2 'no workload is named "chains"' mlp chains
expect 2 'seconds takes a number' --seconds -1
expect 2 'graph needs --device cuda' --graph
