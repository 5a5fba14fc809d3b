#!/usr/bin/env bash
# The Gaussian process finds the noise that its samples were given, and predicts with honest intervals.
# shellcheck source=tests/programs/expect.sh
source "$(dirname "$0")/expect.sh"

expect 0 'curve 0\.0[0-4][0-9]*; the 95% intervals hold 9[0-9]\.' --device cpu
grep --quiet --extended-regexp '^noise 0\.(09|10|11)' output
expect 0 'curve 0\.000[0-9];' --device cpu --noise 0
expect 1 'points' --points 3
