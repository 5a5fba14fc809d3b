#!/usr/bin/env bash
# With --max-restarts, a job whose rank is killed starts again, and goes on from its checkpoint.
# shellcheck source=tests/distributed/jobs/job.sh
source "$(dirname "$0")/job.sh"
write_set train 2

# Reads the job's output up to a line that matches, and leaves that line's last word in `step`.
await() {
    local line
    while read -r -t 300 line <&3; do
        step=${line##* }
        [[ $line =~ $1 ]] && return
    done
    echo "the job never printed '$1'"
    exit 1
}

# This run is too long to end by itself, so no kill can come too late.
mkfifo progress
# shellcheck disable=SC2016
"$program" -n 2 --max-restarts 2 sh -c 'echo $$ >"pid-$RANK" && exec "$@"' sh \
    "${trainer[@]}" --epochs 1000000 --checkpoint run --save-every 2 >progress &
launcher=$!
trap 'kill "$launcher" && wait "$launcher" || true; rm -rf "$work"' EXIT
exec 3<progress

await '^saved step '
for rank in 1 0; do
    saved=$step
    kill -KILL "$(<"pid-$rank")"
    await '^resuming after step '
    resumed=$step
    await '^saved step '
    echo "killed rank $rank after step $saved; resumed after step $resumed, and saved step $step"
    ((resumed >= saved && step == resumed + 2))
done
