#!/bin/bash
# usage: compare.sh MPI_LIBRARY
# The workloads over MPI, and the command that shows both libraries.
# shellcheck source=tests/scripts/lib/common.sh
source "$(dirname "$0")/../lib/common.sh"
need_program python3
need_program qmp-perf-mpi
cd "$scratch"
launcher=("${open_mpirun[@]}" --mca btl "self,vader")
[[ $1 != *mpich* ]] || launcher=(mpiexec.mpich -hosts localhost -env UCX_TLS "self,sm")

report 0 "${launcher[@]}" -n 2 qmp-perf-mpi all links -s 16k:32k -n 3 --verify --memory strided --json -
holds '.library == "MPI" and ([.rows[].test] | unique | length == 23)'

# curves FILE: the number of points in each line of a well-formed plot
curves() {
    expect 0 python3 -c 'import sys, xml.etree.ElementTree as tree
print([len(line.get("points").split()) for line in tree.parse(sys.argv[1]).findall(".//{*}polyline")])' "$1"
}

expect 0 qmp-perf-compare --launcher "${launcher[*]} -n 2" --rounds 1 --svg sweep.svg -- lat bw -s 8:64 -n 5
says_times 8 '^ +(8|16|32|64)( +[0-9.]+){3}$'
says '^# QMP: 2 ranks and untouched data; transport shm$'
says ': 2 ranks and untouched data; transport mpi$'
curves sweep.svg
says '^\[4, 4, 4, 4\]$'

# Stored results of format 1, against a rival that is worse by known factors and has an odd name.
stored=$SOURCE/tests/formats/perf-1.json
jq '.library = "MPI" | .library_version = "<&\u0001>" | .rows |= map(
    if .median_us then .median_us *= 2 elif .bytes_per_s then .bytes_per_s /= 4 else .overall_us *= 3 end)' \
    "$stored" >rival.json
expect 0 qmp-perf-compare --results "$stored" rival.json --svg stored.svg
for factor in 2 3 4; do says_times 3 " $factor\.00$"; done
curves stored.svg
says '^\[3, 3, 3, 3, 3, 3\]$'

expect 1 qmp-perf-compare --launcher 'qmp-run -n 3' --mpi-launcher "${launcher[*]} -n 2" -- barrier -n 1
says 'qmp-perf has 3 ranks and untouched data, but .*qmp-perf-mpi has 2 ranks'
jq '.data = "touched"' "$stored" >touched.json
expect 1 qmp-perf-compare --results "$stored" touched.json
says 'but touched.json has 2 ranks and touched data'
cat "$stored" "$stored" >twice.json
expect 1 qmp-perf-compare --results twice.json
says 'twice.json holds 2 results'

jq '.version = 2' "$stored" >newer.json
expect 1 qmp-perf-compare --results newer.json
says 'newer.json has format version 2'
for text in '' '[]' '{"format": "qmp-perf"}' "$(head -c 900 "$stored")"; do
    printf %s "$text" >wrong.json
    expect 1 qmp-perf-compare --results wrong.json
    says '^qmp-perf-compare: wrong.json is no result of qmp-perf'
done
expect 1 qmp-perf-compare --launcher 'qmp-run -n 2' nonsense
says 'there is no test "nonsense"'
expect 1 qmp-perf-compare --launcher 'qmp-run -n 2' --mpi none
says 'none is not there'
