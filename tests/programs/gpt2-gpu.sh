#!/usr/bin/env bash
# On a GPU the example has the CPU's loss and text, and resumes to the same bits.
# shellcheck source=tests/programs/expect.sh
source "$(dirname "$0")/expect.sh"
export OMP_NUM_THREADS=1

for _ in {1..20}; do echo 'a bird in a bush'; done >text
tiny=(train --text text --layers 1 --heads 2 --width 16 --context 13 --batch 4 --lr 0.02)

expect 0 '^saved step 120 ' "${tiny[@]}" --output model --steps 120 --dropout 0 --device cpu
for device in cpu cuda; do
    expect 0 '^a b' generate model --prompt 'a bi' --tokens 29 --device "$device"
    mv output "text-of-$device"
done
cmp text-of-cpu text-of-cuda

for device in cpu cuda; do
    expect 0 '^saved step 3 ' "${tiny[@]}" --output "$device" --steps 3 --dropout 0 --device "$device"
    awk '$1 == "step" { print $4 }' output >>losses
done
xargs <losses | awk '{ print "losses:", $0; exit !($1 > 1 && ($1 - $2) ^ 2 < 1e-8) }'

run=("${tiny[@]}" --steps 4 --autocast float16 --device cuda --resume)
expect 0 '^saved step 4 ' "${run[@]}" --output whole
expect 0 '^saved step 2 ' "${run[@]}" --output paused --pause-at 2
expect 0 '^saved step 4 ' "${run[@]}" --output paused
cmp whole/checkpoint.safetensors paused/checkpoint.safetensors
