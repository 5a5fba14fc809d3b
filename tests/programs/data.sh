# shellcheck shell=bash
# Makes and damages the files that the image examples read.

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

differs() {
    if cmp --quiet "$1" "$2"; then
        echo "expected $1 and $2 to differ"
        exit 1
    fi
}
