#!/usr/bin/env bash
# The autoencoder learns, saves samples, and resumes to the bits of an unbroken run.
# shellcheck source=tests/programs/data.sh
source "$(dirname "$0")/data.sh"
# shellcheck source=tests/programs/expect.sh
source "$(dirname "$0")/expect.sh"

small=(--device cpu --hidden 16 --latent 2)
bars=("${small[@]}" --synthetic)
# A model that ignores its code can do no better than 441 nats on the bars.
expect 0 '^epoch 8  loss [1-3]?[0-9]{2}\.' "${bars[@]}" --epochs 8 --samples unbroken.npy
grep --quiet --text "'shape': (64, 1, 28, 28" unbroken.npy
expect 0 '^epoch 6 ' "${bars[@]}" --epochs 6 --checkpoint run.safetensors --samples early.npy
differs early.npy unbroken.npy
expect 0 '^epoch 8 ' "${bars[@]}" --epochs 8 --checkpoint run.safetensors --samples resumed.npy
grep --quiet '^resuming after epoch 6$' output
cmp resumed.npy unbroken.npy
expect 1 'run.safetensors.* misshapen' "${bars[@]}" --latent 3 --checkpoint run.safetensors

fresh_data
expect 0 '^epoch 1  loss [0-9]+\.' "${small[@]}" --data data --epochs 1
expect 1 'cannot open none/' "${small[@]}" --data none
