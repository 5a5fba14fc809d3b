#!/usr/bin/env bash
# Describing the library's interface, and comparing two descriptions. A description is a folder with three files:
#   declarations.txt   the public headers as C, without comments or macros
#   constants.txt      the macros whose values programs compile in
#   ops.txt            each op's schema and other names, by which packages call it
export LC_ALL=C
abi_tools=$(dirname "$(realpath "${BASH_SOURCE[0]}")")

# usage: describe_headers INCLUDE_FOLDER DESCRIPTION
describe_headers() {
    local empty=$2/system
    mkdir --parents "$empty"
    # With empty system headers, the text is the same on every machine.
    grep --recursive --no-filename --only-matching --perl-regexp '#include <\K(?!tensor)[a-z]+\.h' "$1" |
        (cd "$empty" && xargs touch)
    find "$1" -name '*.h' -printf '#include <%P>\n' | sort >"$empty/all.c"
    local preprocess=(gcc -std=c11 -E -nostdinc -I "$1" -I "$empty" "$empty/all.c")
    "${preprocess[@]}" -P | sed --regexp-extended 's/ __attribute__\(\(visibility\("default"\)\)\)//; s/^ +/    /' \
        >"$2/declarations.txt"
    "${preprocess[@]}" -dM | grep '^#define TN_' |
        grep --invert-match --extended-regexp 'TN_(API|PRINTF|HANDLE_TYPE|VERSION_)|__VA_ARGS__' | sort >"$2/constants.txt"
    rm --recursive "$empty"
}

declared_functions() {
    tr '\n' ' ' <"$1/declarations.txt" | grep --only-matching --perl-regexp '\bextern [^;(]*\b\Ktn_\w+(?=\()' | sort --unique
}

# All but the two that plug-ins define.
library_functions() {
    declared_functions "$1" | grep --invert-match --line-regexp --extended-regexp 'tn_(backend|library)_open'
}

# usage: write_abixml DESCRIPTION STEM
# abidiff reads debug information, which a release build lacks. So it gets that of a stub, which has a pointer to each
# function and to each type.
write_abixml() {
    {
        printf '#include <%s.h>\n' stdarg stdbool stddef stdint stdio string
        cat "$1/declarations.txt"
        declared_functions "$1" | sed 's/.*/__typeof__(&) *function_&;/'
        grep --only-matching --extended-regexp '\b(struct|union|enum) tn_\w+ \{' "$1/declarations.txt" |
            sed --regexp-extended 's/(\w+) (\w+) \{/\1 \2 *type_\2;/'
    } | gcc -std=c11 -g -shared -fPIC -x c - -o "$2.so" &&
        abidw --no-show-locs --out-file "$2.abi" "$2.so"
}

# usage: compare_interfaces OLD NEW SCRATCH_FOLDER
# Prints each change that is no addition, and fails if there is one.
compare_interfaces() {
    local failed=0
    write_abixml "$1" "$3/old" && write_abixml "$2" "$3/new" || return
    awk -f "$abi_tools/drop_additions.awk" "$3/old.abi" "$3/new.abi" >"$3/trimmed.abi" || return
    abidiff --no-default-suppression --harmless --no-added-syms "$3/old.abi" "$3/trimmed.abi" >"$3/report" ||
        { cat "$3/report" && failed=1; }
    comm -23 "$1/constants.txt" "$2/constants.txt" | sed 's/^/this constant has changed or gone: /' | grep . && failed=1
    awk -f "$abi_tools/compare_ops.awk" "$2/ops.txt" "$1/ops.txt" || failed=1
    return "$failed"
}
