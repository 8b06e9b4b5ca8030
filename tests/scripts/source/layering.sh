#!/bin/bash
# usage: layering.sh JOINED_OBJECT LAYER=OBJECT...
# Holds each layer to the layers below it, by its undefined symbols and by its includes.
# shellcheck source=tests/scripts/lib/common.sh
source "$(dirname "$0")/../lib/common.sh"

declare -A may_use=(
    [base]="" [rte]="base" [mem]="base" [place]="base"
    [self]="base" [shm]="base" [tcp]="base" [verbs]="base" [ucx]="base" [gpu]="base"
    [core]="base rte mem place" [coll]="base mem core"
    [api]="base rte mem place core coll self shm tcp verbs ucx gpu"
)
joined=$1
shift

# Not nm, which would list the symbols of the optimiser's copy of the code.
symbols() {
    readelf -sW "$2" | awk -v undefined="$1" \
        '$5 ~ /GLOBAL|WEAK/ && ($7 == "UND") == undefined { print $8 }'
}

declare -A owner
for pair in "$@"; do
    for symbol in $(symbols 0 "${pair#*=}"); do owner[$symbol]=${pair%%=*}; done
done
crossings=0
for pair in "$@"; do
    layer=${pair%%=*}
    for symbol in $(symbols 1 "${pair#*=}"); do
        [[ $symbol != ?(P)QMP_* ]] || fail "$layer calls the library through $symbol"
        [[ $symbol != ?(_)@(ibv|rdma|PMIx|uc[pst]|hwloc)_* && $symbol != cu[A-Z]* ]] || fail "$layer links against $symbol"
        used=${owner[$symbol]:-$layer}
        [[ $used != "$layer" ]] || continue
        [[ " ${may_use[$layer]} " == *" $used "* ]] || fail "$layer uses $symbol of $used"
        crossings=$((crossings + 1))
    done
done
((crossings > 100)) || fail "only $crossings uses between layers were seen"

cd "$SOURCE"
for layer in "${!may_use[@]}"; do
    folder=src/$layer
    [[ -d $folder ]] || folder=$layer
    while read -r used; do
        [[ " $layer ${may_use[$layer]} " == *" $used "* ]] || fail "$layer includes headers of $used"
    done < <(sed -n 's|^#include "\([a-z]*\)/.*|\1|p' "$folder"/*.[ch] | sort -u)
done

# only_in FOLDER HEADERS
only_in() {
    output=$(grep -rlE "#include <($2)" include src verbs ucx gpu perf examples | grep -Ev "^examples/stencil/|^perf/.*mpi\.[ch]$" | grep -v "^$1/" || true)
    [[ -z $output ]] || fail "$2 is included outside $1"
}
only_in verbs 'infiniband/|rdma/'
only_in ucx 'uc[pst]/'
only_in gpu cuda
only_in src/place hwloc
only_in src/rte 'pmix\.h|mpi\.h'

# Clang, which builds the fuzzers, finds plain accesses to atomics.
output=$(grep -rnE '\batomic_(load|store|exchange|compare_exchange_[a-z]+|fetch_[a-z]+)\(' src verbs ucx gpu || true)
[[ -z $output ]] || fail "an atomic access does not name its ordering"

output=$(symbols 0 "$joined")
says_times 0 '^([^PQ]|P[^Q]|Q[^M])'
while read -r name; do
    says "^$name$"
    says "^P$name$"
done < <(grep -ohE '^[A-Za-z].*\bQMP_[a-z_0-9]+\(' include/qmp*.h | grep -oE 'QMP_[a-z_0-9]+\($' | tr -d '(')
