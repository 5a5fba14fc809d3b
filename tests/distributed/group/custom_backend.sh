#!/usr/bin/env bash
# usage: custom_backend.sh TENSOR_RUN PROGRAM
# Runs the example of a registered back end on three ranks.
set -euo pipefail
output=$(timeout 120 "$1" -n 3 "$2")
diff - <(echo "sum 6, last 3, all tensor([1., 2., 3.])") <<<"$output"
