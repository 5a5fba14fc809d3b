#!/usr/bin/env bash
# The classifier learns, and its server answers every request rightly on each thread, also after bad ones.
# shellcheck source=tests/programs/expect.sh
source "$(dirname "$0")/expect.sh"

expect 0 '^accuracy (0\.9[5-9].|1\.000) in float32, and (0\.9[5-9].|1\.000) in int8$' train trend.zip --steps 60

rising='7 8 9 0 1 2 3 4' falling='5 4 3 2 1 0 9 8' steady='6 6 6 6 6 6 6 6'
requests=("$rising" '1 2 3 4 5 6 7 10' "$falling $steady $rising" '1 2 3' 'one two' '' "$(seq --separator ' ' 129)" "$steady")
answers=(rising 'error: .*index 10 is out of range.*' 'falling steady rising' 'error: reshape: .*'
    'error: .*only whole numbers' 'error: .*must be from 1 .*' 'error: .*at most 16 sequences' steady)
for round in {0..19}; do
    for i in "${!requests[@]}"; do
        echo "${requests[i]}" >>requests
        echo "$((8 * round + i + 1)): ${answers[i]}" >>patterns
    done
done
for threads in 1 4; do
    expect 0 '^160 requests, 100 refused$' serve trend.zip --threads "$threads" <requests
    test "$(sort --unique output | grep --count --line-regexp --file patterns)" = 160
done

truncate --size -30 trend.zip
expect 1 'trend.zip' serve trend.zip <requests
expect 1 'a package' serve
