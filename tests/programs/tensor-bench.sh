#!/usr/bin/env bash
# tensor-bench runs its workloads, prints both of its forms, and refuses bad options. No time is judged.
# shellcheck source=tests/programs/expect.sh
source "$(dirname "$0")/expect.sh"

number='[0-9]+\.[0-9]+'
brief=(--seconds 0 --warm-up 1 --scale 0.01)
read -ra workloads <<<"${WORKLOADS:-}"
expect 0 "^[a-z0-9_]+ +float32 " "${brief[@]}" --no-ceilings "${workloads[@]}"
grep --quiet --extended-regexp "^transpose +float32 +41 +$number +0.0% +- +$number +$number$" output
expect 0 "^ceiling +bfloat16 +$number +$number$" "${brief[@]}" --dtype bfloat16 'mlp*'
[[ $(grep --count '^mlp.* bfloat16 ' output) == 2 ]]

expect 0 "^\{\"name\": \"mlp\", \"ms\": $number, .*\"peak_mb\": $number, .*\"threads\": 1, .*\"gflops\"" \
    "${brief[@]}" --no-ceilings --json --threads 1 mlp
mv output saved.json
expect 0 "^mlp .* $number +$number$" "${brief[@]}" --no-ceilings --compare saved.json mlp
expect 0 "^chain .* -$" "${brief[@]}" --no-ceilings --compare saved.json chain
echo '{"name": "chain"}' >>saved.json
expect 2 'saved.json, line 2: not a result of --json: .*ms' --compare saved.json
expect 2 'cannot open missing.json' --compare missing.json

expect 2 'no workload is named "chains"' mlp chains
expect 2 'seconds takes a number' --seconds -1
expect 2 'threads takes a whole number' --threads 1.5
expect 2 'dtype takes float32' --dtype int8
expect 2 'graph needs --device cuda' --graph
