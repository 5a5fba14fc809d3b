#!/usr/bin/env bash
# A job with one rank in each of two network namespaces ends on the same bits as one on loopback.
# shellcheck source=tests/distributed/jobs/job.sh
source "$(dirname "$0")/job.sh"

run=("${trainer[@]}" --epochs 2 --save-every 4)
# shellcheck disable=SC2016
"$here/two-hosts" sh -c 'exec "$0" --nnodes 2 --node-rank "$NODE_RANK" --master-addr "$MASTER_ADDR" "$@"' \
    "$program" "${run[@]}" --checkpoint apart | tee report
grep --quiet '^test accuracy ' report
expect 0 '^test accuracy ' -n 2 "${run[@]}" --checkpoint together
cmp apart together

# With two ranks, each sends as much in a step as the 421,642 gradients take.
sent=$(sed --quiet 's/^bytes sent: //p' report)
((sent > 4 * 421642 * 4))
