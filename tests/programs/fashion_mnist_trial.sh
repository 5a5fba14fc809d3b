#!/usr/bin/env bash
# The trainer of the Ray Tune recipe goes one epoch further in each call, up to its last, and obeys its learning rate.
# shellcheck source=tests/programs/data.sh
source "$(dirname "$0")/data.sh"
# shellcheck source=tests/programs/expect.sh
source "$(dirname "$0")/expect.sh"

fresh_data
trial=(--data data --device cpu --limit 12 --epochs 2)
expect 0 '^\{"epoch": 1, "accuracy": [01]\.[0-9]{4}\}$' "${trial[@]}" --checkpoint run
expect 0 '^\{"epoch": 1, ' "${trial[@]}" --checkpoint slower --lr 1e-5
differs run slower
expect 0 '^\{"epoch": 2, "accuracy": 1\.0000\}$' "${trial[@]}" --checkpoint run
cp run finished
expect 0 '^\{"epoch": 2, ' "${trial[@]}" --checkpoint run
cmp run finished

echo notes >notes
expect 1 'notes' "${trial[@]}" --checkpoint notes
[[ $(<notes) == notes ]]
expect 1 'checkpoint is needed' "${trial[@]}"
