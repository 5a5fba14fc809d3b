# shellcheck shell=bash
# What the tests of fashion_mnist_ddp share. Each takes tensor-run as $1 and the example as $2.
here=$(dirname "$(realpath "$0")")
# shellcheck disable=SC2034
trainer=("$(realpath "$2")" --data data --device cpu)
# shellcheck source=tests/programs/data.sh
source "$here/../../programs/data.sh"
# shellcheck source=tests/programs/expect.sh
source "$here/../../programs/expect.sh"
export OMP_NUM_THREADS=1

fresh_data

# usage: expect_failure PATTERN ARGUMENT...
# The job must fail, and one of its ranks must say why.
expect_failure() {
    if "$program" "${@:2}" >output 2>errors || ! grep --quiet --extended-regexp -- "$1" errors; then
        echo "with '${*:2}', expected a failure and '$1', but got:"
        cat output errors
        exit 1
    fi
}
