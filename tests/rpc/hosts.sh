#!/usr/bin/env bash
# Workers in two network namespaces meet only if they have a secret, or are told that the network is trusted.
# shellcheck disable=SC2016
set -euo pipefail
unset TN_RPC_SECRET TN_RPC_TRUSTED_NETWORK
two_hosts=$(dirname "$0")/../distributed/jobs/two-hosts

for setting in 'TN_RPC_SECRET=a secret for one test' TN_RPC_TRUSTED_NETWORK=1; do
    output=$(env "$setting" "$two_hosts" \
        sh -c 'exec "$0" --nnodes 2 --node-rank "$NODE_RANK" --master-addr "$MASTER_ADDR" "$@"' "$1" "$2" --steps 1 call)
    grep '^call ' <<<"$output"
done

output=$("$two_hosts" sh -c '! RANK=$NODE_RANK WORLD_SIZE=2 MASTER_PORT=29500 "$0" call' "$2" 2>&1)
grep 'listens on the loopback of another machine' <<<"$output"
