#!/usr/bin/env bash
# usage: tensor-model.sh PROGRAM
# Runs each command on a .pt2 file, and on the package that it saves.
sample=$(realpath "$(dirname "$0")/../graph/files/sample.pt2")
# shellcheck source=tests/programs/expect.sh
source "$(dirname "$0")/expect.sh"

# usage: zeros FILE ROWS COLUMNS
zeros() {
    printf '\x93NUMPY\x01\x00\x76\x00%-117s\n' "{'descr': '<f4', 'fortran_order': False, 'shape': ($2, $3), }" >"$1"
    head --bytes $(($2 * $3 * 4)) /dev/zero >>"$1"
}

# usage: holds FILE VALUE..., for the last float32 values of an .npy file
holds() {
    local values
    values=$(tail --bytes $((($# - 1) * 4)) "$1" | od --address-radix=n --format=f4 | xargs)
    [[ $values == "${*:2}" ]] || { echo "$1 ends in $values, and not ${*:2}" && exit 1; }
}

zeros x.npy 2 2
zeros y.npy 4 6
printf 'some notes' >notes.txt
expect 0 '^$' save "$sample" -o package.zip --extra ./notes.txt
expect 0 '^$' save "$sample" -o optimized.zip --optimize
expect 0 '^extra file  notes.txt: 10 bytes$' info package.zip

for model in "$sample" package.zip optimized.zip; do
    rm -f sum.npy low.npy
    expect 0 '^$' run "$model" x.npy y.npy -o sum.npy -o low.npy --threads 1
    holds sum.npy 2 4 2 4
    holds low.npy 0 0 0 0
    expect 0 '^aten::to.dtype$' ops "$model"
    LC_ALL=C sort --check --unique output
    expect 0 '^return "sum"' info "$model" --graph
    grep --quiet --fixed-strings 'input       x: float32 [s1=0..8, 2], such as [3, 2]' output
    grep --quiet --fixed-strings 'output      low: bfloat16 [3, 2]' output
    expect 0 '^median .* of 3 runs' bench "$model" --runs 3
done

expect 0 '^$' run package.zip x.npy y.npy -o all.npz --optimize
grep --quiet low.npy all.npz
expect 0 '^$' run package.zip x.npy y.npy -o sum.npy
grep --quiet 'wrote 1 of 2 outputs' errors
expect 0 '^median' bench package.zip x.npy y.npy --runs 1

expect 0 '^size  .* MB, from ' quantize package.zip -o small.zip
grep --quiet '^form  *weights$' output
expect 0 '^extra file  notes.txt' info small.zip
for form in weights dynamic static; do
    samples=()
    [[ $form != static ]] || samples=(x.npy y.npy --min-max)
    expect 0 '^size|^output 1 ' quantize "$sample" "${samples[@]}" -o small.zip --form "$form" --per-tensor
    expect 0 '' ops small.zip
    grep --quiet "^aten::$([[ $form == weights ]] && echo weight_only || echo quantized)_linear$" output
    expect 0 '^$' run small.zip x.npy y.npy -o sum.npy -o low.npy --optimize
done
expect 1 'static form needs samples' quantize package.zip -o none.npy --form static
expect 1 '"absent.\*" fits the path of no weight' quantize package.zip -o none.npy --exclude 'absent.*'
expect 1 'takes 2 inputs, but got 1' quantize package.zip x.npy -o none.npy
expect 2 '--form takes static, dynamic or weights' quantize package.zip -o none.npy --form int4

head --bytes 1000 "$sample" >cut.pt2
expect 1 'cut.pt2: the zip archive is cut short' info cut.pt2
expect 1 'x.npy: it is not a .pt2 file' ops x.npy
expect 1 'takes 2 inputs, but got 1' run package.zip x.npy -o none.npy
expect 1 'dimension 1 of input .x.' run package.zip y.npy x.npy -o none.npy
expect 1 'absent.npy: cannot open' bench package.zip absent.npy
expect 1 '3 files to write, but the model gives 2' run package.zip x.npy y.npy -o none.npy -o b.npy -o c.npy
expect 1 'absent.txt: No such file' save package.zip -o none.npy --extra absent.txt
[[ ! -e none.npy ]]

expect 2 'no command "walk"' walk package.zip
expect 2 'info needs a model' info
expect 2 'run needs one -o FILE' run package.zip x.npy y.npy
expect 2 'ops does not take --runs' ops package.zip --runs 2
expect 2 'no option --fast' bench package.zip --fast
expect 2 '--threads takes a number' bench package.zip --threads many
expect 0 '^  --' --help
