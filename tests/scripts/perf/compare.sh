#!/bin/bash
# usage: compare.sh MPI_LIBRARY
# The workloads over MPI, and the command that shows both libraries.
# shellcheck source=tests/scripts/lib/common.sh
source "$(dirname "$0")/../lib/common.sh"
need_program python3
need_program qmp-perf-mpi
cd "$scratch"
choose_launcher "$1"

report 0 "${launcher[@]}" -n 2 qmp-perf-mpi all links -s 16k:32k -n 3 --verify --memory strided --json -
holds '.library == "MPI" and ([.rows[].test] | unique | length == 23)'

report 0 "${launcher[@]}" -n 3 qmp-perf-mpi clients -L 2,4,4,6 --grid 1,3,1,1 -n 1 --verify --json -
holds '.thread_level == "MULTIPLE" and [.rows[].bytes] == [6912, 6912, 2304, 2304, 6912, 576]'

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

# Each client runs as a job of its own, and has a second table.
expect 0 qmp-perf-compare --launcher "${launcher[*]} -n 2" --rounds 1 -- milc qdp++ -L 2 -n 1
says_times 4 '/qmp-perf(-mpi)? (milc|qdpxx) -L 2 -n 1 --json -$'
says_times 2 '^# (milc|qdpxx), pool memory: time in the library$'
says_times 4 '^ +1152( +[0-9.]+){3}$'

# Stored results of format 1, against a rival that is worse by known factors and has an odd name.
stored=$SOURCE/tests/formats/perf-1.json
jq '.library = "MPI" | .library_version = "<&\u0001>" | .rows |= map(
    if .median_us then .median_us *= 2 elif .bytes_per_s then .bytes_per_s /= 4 else .overall_us *= 3 end)' \
    "$stored" >rival.json
expect 0 qmp-perf-compare --results "$stored" rival.json --svg stored.svg
for factor in 2 3 4; do says_times 3 " $factor\.00$"; done
curves stored.svg
says '^\[3, 3, 3, 3, 3, 3\]$'

expect 0 qmp-perf-compare --results "$stored" rival.json --markdown
says_times 3 '^\| #bytes \| QMP\[.* \| speed-up \|$'
says_times 3 '^\| [0-9]+ \| [0-9.]+ \| [0-9.]+ \| 4\.00 \|$'

# reference_result LIBRARY VERSION TIME...: of the cases a, b and so on; a time may be null
reference_result() {
    jq --arg library "$1" --arg version "$2" '.reference = true | .library = $library |
        .library_version = $version | .rows[0] as $row | .rows = [$ARGS.positional | to_entries[] |
        select(.value) | $row + {test: ([97 + .key] | implode), median_us: .value}]' "$stored" --jsonargs "${@:3}"
}
reference_result QMP 2.5.3 0.10049 2000.4 >qmp.json
reference_result MPI one 0.8 9000 >one.json
reference_result MPI 'tw|o' 0.9 4000 >two.json
reference_result memcpy baseline 0.05 null >memcpy.json
expect 0 qmp-perf-compare --markdown --results qmp.json memcpy.json one.json two.json
output=$(grep '^|' <<<"$output")
expect 0 diff <(echo "$output") - <<'TABLE'
| case | QMP | one | tw\|o | memcpy | speed-up | QMP / memcpy |
| --- | --: | --: | --: | --: | --: | --: |
| a | 0.100 | 0.800 | 0.900 | 0.0500 | 8.00 | 2.00 |
| b | 2000 | 9000 | 4000 | - | 2.00 | - |
| geometric mean |  |  |  |  | 4.00 | 2.00 |
TABLE
expect 1 qmp-perf-compare --results qmp.json "$stored"
says 'qmp.json has .* in the reference benchmark, but'

# A launcher that prints the next of three results in each round.
for round in 1 2 3; do reference_result QMP 2.5.3 $((round % 3 + 1)) >round.$round; done
# shellcheck disable=SC2016 # the launcher expands it
echo 'echo >>"$1"; cat "round.$(wc -l <"$1")"' >replay
expect 0 qmp-perf-compare --launcher 'sh replay count.1' --mpi-launcher 'sh replay count.2' -- --reference
says '^ +a +2\.00 +2\.00 +1\.00$'
expect 0 qmp-perf-compare --launcher 'sh replay count.3' --mpi-launcher 'sh replay count.4' --best -- --reference
says '^ +a +1\.00 +1\.00 +1\.00$'

expect 2 qmp-perf-compare --baseline lat
says 'runs only the reference benchmark'
expect 2 qmp-perf-compare --mpi a --mpi b --mpi c --mpi-launcher x --mpi-launcher y
says 'one for each --mpi'
expect 2 qmp-perf-compare --two-hosts --launcher srun
says 'has its own launcher'
expect 2 qmp-perf-compare --baseline --results qmp.json
says 'neither --baseline nor --two-hosts'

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
