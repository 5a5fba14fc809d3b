#!/usr/bin/env bash
# The example learns a small made-up data set, plain or gzipped, and names each damaged file.
# shellcheck source=tests/programs/expect.sh
source "$(dirname "$0")/expect.sh"

bytes() {
    printf '%s' "$@" | basenc --decode --base16
}

# Black images of class 0, and then as many white ones of class 9.
write_set() {
    local half=$2 count
    printf -v count '%08X' $((2 * half))
    { bytes 00000803 "$count" 0000001C 0000001C && halves $((half * 784)) '\377'; } >"data/$1-images-idx3-ubyte"
    { bytes 00000801 "$count" && halves "$half" '\11'; } >"data/$1-labels-idx1-ubyte"
}

halves() {
    head --bytes "$1" /dev/zero
    head --bytes "$1" /dev/zero | tr '\0' "$2"
}

fresh_data() {
    rm -rf data
    mkdir data
    write_set train 70
    write_set t10k 3
}

overwrite() {
    bytes "$3" | dd of="$1" bs=1 seek="$2" conv=notrunc status=none
}

expect_refusal() {
    expect 1 "$1" --data data --device cpu
    fresh_data
}

images=data/train-images-idx3-ubyte labels=data/t10k-labels-idx1-ubyte
fresh_data
gzip "$images"
expect 0 '^test accuracy 1\.0000$' --data data --device cpu --epochs 4
grep --quiet '^epoch 4 .* 140/140 .* images/s$' output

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
expect 1 'abacus' --device abacus
expect 1 'unexpected argument "data"' data
