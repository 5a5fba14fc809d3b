#!/usr/bin/env bash
# usage: gpt2_fsdp.sh TENSOR_RUN GPT2_FSDP GPT2
# The example learns a line by heart over several ranks, as it does on one, and resumes on any number.
trainer=$(realpath "$2")
generator=$(realpath "$3")
# shellcheck source=tests/programs/expect.sh
source "$(dirname "$0")/../../programs/expect.sh"
export OMP_NUM_THREADS=1

for _ in {1..20}; do echo 'abc defg hijk l'; done >text
tiny=("$trainer" --device cpu --text text --context 13 --batch 6 --lr 0.02 --log-every 1)
new=(--layers 2 --heads 2 --width 16)

loss_at() {
    awk -v step="$1" '$1 == "step" && $2 + 0 == step { print $4 }' output
}

# ---- The loss of three ranks is that of one ----

expect 0 '^saved step 3 in one$' -n 1 "${tiny[@]}" "${new[@]}" --dropout 0 --steps 3 --output one
alone=$(loss_at 3)
expect 0 '^saved step 3 in model$' -n 3 "${tiny[@]}" "${new[@]}" --dropout 0 --steps 3 --output model
awk -v a="$alone" -v b="$(loss_at 3)" 'BEGIN { exit !(a > 1 && a - b < 1e-4 && b - a < 1e-4) }'

# ---- Two ranks go on from there, and the plain program reads the result ----

expect 0 '^saved step 60 in model$' -n 2 "${tiny[@]}" "${new[@]}" --dropout 0 --steps 60 --output model --resume
[[ $(head -n 1 output) == 'step 4/60 '* ]]
[[ $("$generator" generate model --device cpu --prompt abc --tokens 10) == 'abc defg hijk' ]]

expect 0 '^saved step 1 in tuned$' -n 2 "${tiny[@]}" model --dropout 0 --steps 1 --output tuned --dtype float16 --offload
[[ $(loss_at 1) == 0.* ]]

# ---- With dropout, a resumed run ends on the same bits ----

expect 0 '' -n 2 "${tiny[@]}" "${new[@]}" --steps 4 --output whole
expect 0 '' -n 2 "${tiny[@]}" "${new[@]}" --steps 2 --output parts
expect 0 '' -n 2 "${tiny[@]}" "${new[@]}" --steps 4 --output parts --resume
cmp whole/checkpoint.safetensors parts/checkpoint.safetensors

# ---- Bad input ----

expect 1 '' -n 2 "${tiny[@]}" "${new[@]}" --output whole
grep --quiet 'whole holds a checkpoint' errors
expect 1 '' -n 2 "${tiny[@]}" "${new[@]}" --output odd --batch 5
grep --quiet '2 ranks cannot share --batch 5' errors
