#!/usr/bin/env bash
# The example learns a small made-up data set, plain or gzipped, and names each damaged file.
# shellcheck source=tests/programs/data.sh
source "$(dirname "$0")/data.sh"
# shellcheck source=tests/programs/expect.sh
source "$(dirname "$0")/expect.sh"

expect_refusal() {
    expect 1 "$1" --data data --device cpu
    fresh_data
}

images=data/train-images-idx3-ubyte labels=data/t10k-labels-idx1-ubyte
fresh_data
gzip "$images"
expect 0 '^test accuracy 1\.0000$' --data data --device cpu --epochs 4
grep --quiet '^epoch 4 .* 140/140 .* images/s$' output
grep --only-matching 'loss [0-9.]*' output >losses
expect 0 '^test accuracy 1\.0000$' --data data --device cpu --epochs 4 --autocast bfloat16
grep --only-matching 'loss [0-9.]*' output | differs losses -
expect 0 '^int8 test accuracy 1\.0000$' --data data --device cpu --epochs 4 --int8

truncate --size -6 "$images.gz"
expect_refusal "$images.gz: the file is cut off"
gzip "$labels"
overwrite "$labels.gz" $(($(stat --format %s "$labels.gz") - 8)) 00000000
expect_refusal "$labels.gz: incorrect data check"
truncate --size -1 "$images"
expect_refusal "$images: the file is cut off"
truncate --size 0 "$labels"
expect_refusal "$labels: the file is cut off"
truncate --size +1 "$labels"
expect_refusal "$labels: the file is longer"
rm "$labels"
expect_refusal "cannot open $labels"
cp "$labels" "$images"
expect_refusal "$images: not an IDX file"
overwrite "$images" 4 FFFFFFFF
expect_refusal "$images: "
overwrite "$labels" 8 0A
expect_refusal "$labels must hold a label from 0 to 9"
cp data/train-labels-idx1-ubyte "$labels"
expect_refusal "$labels must hold a label .* for each image"

expect 1 'epochs takes a whole number' --epochs 2x
expect 1 'autocast takes float32, bfloat16' --autocast int8
expect 1 'float16 needs a gradient scaler' --autocast float16
expect 1 'abacus' --device abacus
expect 1 'unexpected argument "data"' data
