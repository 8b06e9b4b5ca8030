#!/bin/bash
# usage: layering.sh JOINED_OBJECT LAYER=OBJECT...
# Holds each layer to the layers below it, by its undefined symbols and by its includes, and
# limits the cycles within a layer.
# shellcheck source=tests/scripts/lib/common.sh
source "$(dirname "$0")/../lib/common.sh"

# From the bottom up: a layer, and those directly below it. It may use whatever they may.
declare -A may_use
while read -r layer below; do
    may_use[$layer]=$layer
    for each in $below; do may_use[$layer]+=" ${may_use[$each]}"; done
done <<LAYERS
base
sys base
config base
dt base
self sys config
shm sys config
tcp sys config
verbs sys config
ucx sys config
gpu sys config
rte sys config
place sys config
regcache sys config
mem regcache
job config
wireup job mem place rte
peer wireup dt
match peer
progress match
proto progress
coll proto
handle coll
device progress
accel handle device
bind accel
diag accel
thread accel
init bind diag thread
api init
LAYERS
providers='self|shm|tcp|verbs|ucx|gpu'
cycle_max=4
joined=$1
shift
cd "$SOURCE"

# Not nm, which would list the symbols of the optimiser's copy of the code.
symbols() {
    readelf -sW "$2" | awk -v undefined="$1" \
        '$5 ~ /GLOBAL|WEAK/ && ($7 == "UND") == undefined { print $8 }'
}

# uses FILE FILE WHAT: each is LAYER/NAME, and stands for a source with its header.
uses() {
    local layer=${1%/*} used=${2%/*}
    if [[ $layer == "$used" ]]; then
        echo "$1 $2" >>"$scratch/edges"
    elif [[ $1 != init/transports || ! $used =~ ^($providers)$ ]]; then
        [[ " ${may_use[$layer]} " == *" $used "* ]] || fail "$1 uses $3 of $used"
        crossings=$((crossings + 1))
    fi
}

file_of() {
    local object=${1##*/}
    echo "${1%%=*}/${object%%.*}"
}

declare -A owner
for pair in "$@"; do
    file=$(file_of "$pair")
    for symbol in $(symbols 0 "${pair#*=}"); do owner[$symbol]=$file; done
done
crossings=0
for pair in "$@"; do
    file=$(file_of "$pair")
    for symbol in $(symbols 1 "${pair#*=}"); do
        [[ $symbol != ?(P)QMP_* ]] || fail "$file calls the library through $symbol"
        [[ $symbol != ?(_)@(ibv|rdma|PMIx|uc[pst]|hwloc)_* && $symbol != cu[A-Z]* ]] || fail "$file links against $symbol"
        uses "$file" "${owner[$symbol]:-$file}" "$symbol"
    done
done
((crossings > 100)) || fail "only $crossings uses between layers were seen"

for folder in src/*/ verbs/ ucx/ gpu/; do
    layer=$(basename "$folder")
    [[ $layer != tools ]] || continue
    [[ -v may_use[$layer] ]] || fail "$folder is in no layer"
    sources=("$folder"*.[ch])
    [[ $folder != src/* ]] || ((${#sources[@]} <= 24)) || fail "$folder has ${#sources[@]} files"
    while IFS=: read -r path bracket header; do
        [[ $bracket != '<' || -e src/$header ]] || continue
        [[ $header == */* ]] || header=$layer/$header
        name=${path##*/}
        uses "$layer/${name%.?}" "${header%.h}" "a header"
    done < <(grep -o '^#include ["<][^">]*' "${sources[@]}" | sed -E 's/#include (.)/\1:/' |
        grep -Ev ':(transport|ports|gpu|pack_desc|work_queue)\.h$')
done

# The files of the largest set in which each leads to every other.
largest_cycle() {
    awk '
        function walk(from, node,    count, i, each) {
            count = split(edges[node], each)
            for (i = 1; i <= count; i++)
                if (!((from, each[i]) in reaches)) {
                    reaches[from, each[i]]
                    walk(from, each[i])
                }
        }
        { nodes[$1]; edges[$1] = edges[$1] " " $2 }
        END {
            for (a in nodes) walk(a, a)
            for (a in nodes) {
                cycle = ""; size = 0
                for (b in nodes) if ((a, b) in reaches && (b, a) in reaches) { cycle = cycle " " b; size++ }
                if (size > most) { most = size; largest = cycle }
            }
            print largest
        }'
}
(($(printf '%s\n' 'a b' 'b c' 'c a' 'c d' 'd e' 'e d' | largest_cycle | wc -w) == 3)) || fail "no cycle is found"
output=$(sort -u "$scratch/edges" | largest_cycle)
(($(wc -w <<<"$output") <= cycle_max)) || fail "more than $cycle_max files form a cycle"

output=$(grep -rlE '\bTRANSPORT_(SHM|VERBS|UCX|TCP)\b' src verbs ucx gpu | grep -Ev '^src/(config/transport_list|init/transports)\.' || true)
[[ -z $output ]] || fail "a transport is named outside their list"

# only_in FOLDER HEADERS
only_in() {
    output=$(grep -rlE "#include <($2)" include src verbs ucx gpu perf examples |
        grep -Ev "^examples/stencil/|^perf/.*mpi\.[ch]$|^perf/fabric/over_verbs\.c$" | grep -v "^$1/" || true)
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
done < <(grep -ohE '^[A-Za-z].*\bQMP_[a-z_0-9]+\(' include/qmp.h include/qmp_ext.h | grep -oE 'QMP_[a-z_0-9]+\($' | tr -d '(')
