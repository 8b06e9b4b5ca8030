#!/bin/bash
# The solver gives one result, however the lattice is divided.
# shellcheck source=tests/scripts/lib/common.sh
source "$(dirname "$0")/../lib/common.sh"
lattice=(-L "4,2,6,4")

expect 0 qmp-cg "${lattice[@]}"
norm=$(grep -o '^norm of the solution [0-9.]*,' <<<"$output") || fail "there is no norm"
for job in "2 qmp-cg" "3 qmp-cg" "8 qmp-cg -qmp-geom 2 2 1 2" "4 qmp-cg -qmp-geom 4 1 1 1"; do
    read -ra words <<<"$job"
    expect 0 qmp-run -n "${words[@]}" "${lattice[@]}"
    says "^$norm"
    says 'with non-blocking sums'
    says '^largest difference from a run on one rank'
done
expect 0 qmp-run -n 4 qmp-cg-standard "${lattice[@]}"
says "^$norm"
says 'with blocking sums'
TEST_FAULT=faces expect 1 qmp-run -n 2 qmp-cg-standard "${lattice[@]}"
says 'The result is WRONG'
expect 2 qmp-run -n 5 qmp-cg "${lattice[@]}"
says_times 1 'does not divide evenly over these 5 ranks'
expect 2 qmp-cg -L 4,4,4
