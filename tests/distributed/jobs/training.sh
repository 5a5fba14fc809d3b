#!/usr/bin/env bash
# fashion_mnist_ddp learns a made-up data set, resumes to the same bits, and refuses a checkpoint that does not fit.
# shellcheck source=tests/distributed/jobs/job.sh
source "$(dirname "$0")/job.sh"

# An epoch has two steps, so the checkpoint of step 5 is from the middle of the last.
run=("${trainer[@]}" --epochs 3)
expect 0 '^test accuracy 1\.0000$' -n 2 "${run[@]}" --checkpoint whole --save-every 6
[[ $(grep --count '^epoch ' output) == 3 ]]
expect 0 '^test accuracy ' -n 2 "${run[@]}" --checkpoint resumed --save-every 5
differs whole resumed
expect 0 '^test accuracy 1\.0000$' -n 2 "${run[@]}" --checkpoint resumed --save-every 6
grep --quiet '^resuming after step 5$' output
cmp whole resumed

expect_failure 'had another --epochs' -n 2 "${trainer[@]}" --epochs 4 --checkpoint whole
expect_failure 'whole' -n 3 "${run[@]}" --checkpoint whole
cp whole of-rank-0
# shellcheck disable=SC2016
expect_failure 'is not the same on all ranks' -n 2 sh -c 'exec "$@" --checkpoint "of-rank-$RANK"' sh "${run[@]}"
expect_failure 'absent/run' -n 2 "${run[@]}" --checkpoint absent/run --save-every 1
cmp whole resumed

# Three ranks divide neither 8 training images nor 2 test images.
write_set train 4
write_set t10k 1
expect 0 '^test accuracy 1\.0000$' -n 3 "${trainer[@]}" --epochs 6
