# shellcheck shell=bash
# What the tests of command-line programs share. Each takes its program as $1, and works in an empty folder.
set -euo pipefail
program=$(realpath "$1")
work=$(mktemp --directory)
trap 'rm -rf "$work"' EXIT
cd "$work"

# usage: expect STATUS PATTERN ARGUMENT...
# The program must exit with that status, and its last line must match: of its output for 0, and else of its errors.
expect() {
    local status=0 stream=errors
    "$program" "${@:3}" >output 2>errors || status=$?
    (($1 != 0)) || stream=output
    if ((status != $1)) || ! [[ $(tail -n 1 "$stream") =~ $2 ]]; then
        echo "with '${*:3}', expected status $1 and '$2', but got status $status and:"
        cat output errors
        exit 1
    fi
}
