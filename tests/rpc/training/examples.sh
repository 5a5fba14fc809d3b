#!/usr/bin/env bash
# Runs the RPC example that is $2 at a small size, under the tensor-run that is $1.
example=$(realpath "$2")
# shellcheck source=tests/distributed/jobs/job.sh
source "$(dirname "$0")/../../distributed/jobs/job.sh"

parameter_server() {
    local run=("$example" --data data --device cpu)
    expect 0 '^test accuracy 1\.0000$' -n 3 "${run[@]}"
    expect_failure 'at least one for a trainer' -n 1 "${run[@]}"
    # Half the test images get a label that no training image has.
    overwrite data/t10k-labels-idx1-ubyte 8 050505
    expect_failure 'accuracy is below 0\.85' -n 2 "${run[@]}"
}

remote_embedding() {
    expect 0 '^accuracy (0\.9[5-9]|1\.00)' -n 3 "$example" --steps 60
}

cartpole() {
    # Random moves last for about 20 steps.
    expect 0 '^round [0-9]+  episode length ' -n 3 "$example" --goal 40 --rounds 30
    expect_failure 'still shorter than 180' -n 2 "$example" --rounds 1
}

resnet_pipeline() {
    write_set train 8
    local run=("$example" --data data --device cpu --side 8 --microbatches 2)
    expect 0 '^test accuracy ' -n 3 "${run[@]}" --epochs 3
    awk '/^epoch 1 / { first = $4 } /^epoch 3 / { last = $4 } END { exit !(last < first / 2) }' output
    expect_failure 'is 1f1b or gpipe' -n 1 "${run[@]}" --schedule other
}

"$(basename "$example")"
