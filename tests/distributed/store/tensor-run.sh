#!/usr/bin/env bash
# usage: tensor-run.sh TENSOR_RUN TEST_STORE_RANK
# shellcheck disable=SC2016 # The ranks' own shells expand their scripts.
set -euo pipefail
run=$(realpath "$1") rank=$(realpath "$2")
work=$(mktemp --directory)
trap 'rm -rf "$work"' EXIT
cd "$work"
unset OMP_NUM_THREADS

fail() {
    echo "line ${BASH_LINENO[-2]}: $1" && tail --lines=+1 -- *.log
    exit 1
}

# usage: exits STATUS COMMAND..., which leaves its output in out.log and err.log.
exits() {
    local status=0
    "${@:2}" >out.log 2>err.log || status=$?
    ((status == $1)) || fail "expected status $1, but got $status"
}

finishes() {
    local status=0
    wait "$2" || status=$?
    ((status == $1)) || fail "expected status $1, but got $status"
}

says() {
    grep --quiet --extended-regexp -- "$1" "${2:-err.log}" || fail "expected '$1'"
}

prints() {
    diff <(sort out.log) <(printf '%s\n' "$@") || fail "the output differs"
}

eventually() {
    for _ in {1..3000}; do
        "$@" && return
        sleep 0.02
    done
    fail "never true: $*"
}

# usage: in_state LETTERS FILE..., where each file holds a process's number. Z also stands for one that has gone.
in_state() {
    local file state
    for file in "${@:2}"; do
        [[ -s $file ]] || return 1
        read -r _ _ state _ 2>/dev/null <"/proc/$(<"$file")/stat" || state=Z
        [[ $1 == *$state* ]] || return 1
    done
}

# ---- The command line ----
exits 0 "$run" --help
exits 2 "$run" -n 2 && says 'no program'
exits 2 "$run" -n 0 true && says "-n takes .* not '0'"
exits 2 "$run" -n 99999 true && says '1024'
exits 2 "$run" --node-rank 1 true && says 'less than --nnodes'
exits 127 "$run" -n 2 --max-restarts 3 ./absent && says 'cannot run ./absent as rank 0'
exits 0 "$run" -n 1 printf '%s\n' -n '$HOME; a  b' && prints '$HOME; a  b' -n

# ---- What a rank is given ----
exits 0 "$run" -n 2 sh -c 'echo $RANK/$WORLD_SIZE $LOCAL_RANK/$LOCAL_WORLD_SIZE $GROUP_RANK $MASTER_ADDR'
prints '0/2 0/2 0 127.0.0.1' '1/2 1/2 0 127.0.0.1'
exits 0 "$run" -n 2 printenv OMP_NUM_THREADS && says '^[1-9]' out.log
OMP_NUM_THREADS=5 exits 0 "$run" -n 2 printenv OMP_NUM_THREADS && prints 5 5
inherited=(grep --extended-regexp '^(Cpus_allowed|SigBlk):' /proc/self/status)
OMP_PROC_BIND=true exits 0 "$run" "${inherited[@]}"
diff out.log <("${inherited[@]}") || fail "a rank's cores or blocked signals are not the launcher's first"

# ---- Meeting, failing and restarting ----
exits 0 "$run" -n 3 --max-restarts 2 "$rank" 1 2
prints 'rank '{0,1,2}' of 3, attempt 2, launched 1'
says 'rank 1 .* killed by signal 9' && says 'restart 2 of 2'
exits 137 "$run" -n 2 --max-restarts 1 "$rank" 0 2 "file://$work/meeting" && says 'rank 0 .* killed by signal 9'

# Rank 0 ignores the request to stop, and has started one process in its group and one outside it.
exits 7 "$run" -n 2 --grace 1 sh -c 'if [ $RANK = 0 ]; then
        trap "" TERM; sleep 100 & echo $! >child; setsid sleep 100 & echo $! >daemon; echo $$ >stubborn; wait
    else
        until [ -s stubborn ]; do sleep 0.02; done; exit 7
    fi'
says 'rank 1 .* exited with status 7' && says 'rank 0 .* did not stop in time'
in_state Z stubborn child || fail "a process was left behind"
if [[ -e /proc/thread-self/children ]]; then
    in_state Z daemon || fail "a process outside its rank's group was left behind"
else
    kill "$(<daemon)"
fi

# A child that the launcher inherits is not the job's.
exits 0 sh -c 'sleep 100 & echo $! >bystander; exec "$0" true' "$run"
in_state RSD bystander || fail "a bystander was killed"
kill "$(<bystander)"

# ---- Signals ----
listener='trap "echo \$\$ >usr1.$RANK" USR1; trap "sleep 0.2; echo saved $RANK; exit 1" TERM; echo $$ >pid.$RANK
    while :; do sleep 100 & wait; done'
"$run" -n 2 --max-restarts 3 sh -c "$listener" >out.log 2>err.log &
launcher=$!
eventually in_state S pid.0 pid.1
kill -USR1 $launcher && eventually in_state S usr1.0 usr1.1
kill -TERM $launcher && finishes 143 $launcher
prints 'saved 0' 'saved 1'

rm pid.*
env --default-signal=TSTP "$run" -n 2 sh -c 'echo $$ >pid.$RANK; exec sleep 100' &
echo $! >launcher
eventually in_state S pid.0 pid.1
kill -TSTP $! && eventually in_state T pid.0 pid.1 launcher
kill -CONT $! && eventually in_state S pid.0 pid.1
kill -KILL $! && finishes 137 $! 2>/dev/null
eventually in_state Z pid.0 pid.1

# ---- Two machines, both on loopback. This script's own address keeps the port from being taken meanwhile. ----
machine=(--master-addr "127.7.$(($$ / 250 % 250)).$(($$ % 250 + 1))")
machine+=(--master-port "$("$run" "${machine[@]}" printenv MASTER_PORT)" --nnodes 2 --max-restarts 1)
"$run" "${machine[@]}" -n 2 --node-rank 0 "$rank" 3 1 >first.log 2>&1 &
exits 1 "$run" "${machine[@]}" -n 3 --node-rank 1 true && says 'machine 0 has --nnodes 2 -n 2'
exits 0 "$run" "${machine[@]}" -n 2 --node-rank 1 "$rank" 3 1 && finishes 0 $!
prints 'rank '{2,3}' of 4, attempt 1, launched 1'
says 'rank 3 .* killed' && says 'failed on another machine' first.log && says 'rank 0 of 4, attempt 1' first.log

# A machine whose own ranks succeed still reports the job's failure.
"$run" "${machine[@]}" --node-rank 0 true >first.log 2>&1 &
exits 5 "$run" "${machine[@]}" --node-rank 1 sh -c 'exit 5' && finishes 1 $!
exits 1 "$run" "${machine[@]}" --timeout 1 true && says 'only 1 of 2 machines have come'
