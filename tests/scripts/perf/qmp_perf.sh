#!/bin/bash
# What qmp-perf prints and writes, and that it notices what is wrong. Nothing here asserts a speed.
# shellcheck source=tests/scripts/lib/common.sh
source "$(dirname "$0")/../lib/common.sh"
cd "$scratch"

QMP_EAGER_LIMIT=1k expect 0 qmp-run -n 2 qmp-perf lat bw overlap -s 1k:4k -n 100 -t 10 -l 4 --csv r.csv --json r.json
says '^ +#bytes +#iterations +t_min\[usec\] +t_max.* +99\.9% percentile\[usec\]$'
says '^ +#bytes +#iterations +BW peak\[MiB/sec\] +BW average\[MiB/sec\] +MsgRate\[Mpps\]$'
says_times 9 '^ +(1024|2048|4096) +100 '
report 0 cat r.json
holds '.format == "qmp-perf" and .version == 1 and .settings.QMP_EAGER_LIMIT == "1KiB"'
holds ".hosts == [\"$(uname -n)\", \"$(uname -n)\"] and (.devices | has(\"adapters\") and has(\"gpus\"))"
holds 'all(.rows[:3][]; 0 < .min_us and .min_us <= .median_us and .median_us <= .p99_us and
    .p99_us <= .p999_us and .p999_us <= .max_us)'
holds 'all(.rows[3:6][]; .bytes_per_s <= .peak_bytes_per_s and (.bytes_per_s / .messages_per_s | round) == .bytes)'
expect 0 python3 -c '
import csv, json
for row, same in zip(csv.DictReader(open("r.csv")), json.load(open("r.json"))["rows"], strict=True):
    assert all(type(value)(float(row[key]) if key.endswith(("_us", "_s")) else row[key]) == value
               for key, value in same.items() if key != "overlap_percent"), (row, same)'
# A later release writes all that format 1 had.
paths='[paths | map(if type == "number" then 0 else . end) | select(.[0] != "devices")] | unique'
holds "$(jq -c "$paths" "$SOURCE/tests/formats/perf-1.json") - ($paths) == []"

report 0 qmp-run -n 4 qmp-perf halo -L 2,4,6,8 --site-bytes 10 --grid 2,1,1,2 -D 10ms --verify --json -
holds '.rows[0] | .bytes == 1920 and (.bytes_per_s * .mean_us / 1e6 | round) == 2 * (1920 + 480)'
report 0 qmp-run -n 4 qmp-perf bw lat -b -s 1000 --block 300 -n 5 --touch --threads --json - -qmp-geom 4
holds '[.rows[] | [.test, .bytes, .block]] == [["bibw", 900, 300], ["lat", 900, 300]]'
expect 0 cat "$scratch/errors"
says_times 1 '^# -b does not apply to a latency'
expect 0 qmp-run -n 4 qmp-perf halo -n 1 -qmp-geom 1 4 1 1
says 'grid 1x4x1x1$'
expect 0 qmp-run -n 5 qmp-perf halo collectives -s 0:2 -n 2 --verify
expect 0 qmp-perf all -n 2 --verify
says_times 4 '^# (lat|bw|bibw|rate) is left out'
says '^# halo: '

# QMP learns who the neighbours are, as it does from a lattice code.
for test in lat halo links; do
    TEST_FAULT=only_neighbours expect 0 qmp-run -n 6 qmp-perf-faulty $test -s 8 -n 1 --grid 2,1,3,1 --tolerance 100000000
done

# Each pair of neighbours, once.
links=(qmp-perf-faulty links -s 4k -n 1 --tolerance 100000000)
report 0 qmp-run -n 12 "${links[@]}" --grid 3,1,2,2 --json -
holds '[.rows[] | [.from, .to] | sort] | length == 24 and (unique | length) == 24'
holds 'all(.rows[]; .verdict == "ok")'
TEST_FAULT=corrupt expect 1 qmp-run -n 4 "${links[@]}"
says '^# corrupt: the link between rank 2 on .* and rank 3 on '
says '^# slow or corrupt links: 1 of 4$'
TEST_FAULT=slow expect 1 qmp-run -n 4 "${links[@]}" --tolerance 100
says '^# slow: the link between rank 2 on .* and rank 3 on '

# A lone link can be judged only by limits.
report 0 qmp-run -n 2 "${links[@]}" --json -
holds '[.rows[].verdict] == ["uncompared"] and .data == "verified"'
report 0 qmp-run -n 2 "${links[@]}" --min-bw 1 --max-lat 1e9 --json -
holds '[.rows[].verdict] == ["ok"]'
for limit in --max-lat=10000 --min-bw=400k; do
    TEST_FAULT=slow expect 1 qmp-run -n 2 "${links[@]}" $limit
    says '^# slow: the link between rank 0 on .* and rank 1 on '
done

for test in lat bw; do
    TEST_FAULT=corrupt expect 1 qmp-run -n 2 qmp-perf-faulty $test -s 1001 -n 1 --verify
    says 'wrong data from rank 0 on .* to rank 1 on .*: in the word at byte 1000 of 1001'
done
cp r.json kept.json
TEST_FAULT=sums expect 1 qmp-run -n 2 qmp-perf-faulty sum -s 80 -n 1 --verify --json r.json
says 'wrong result of sum at rank 1 on .*: element 9 of 10'
expect 0 cmp r.json kept.json

expect 0 qmp-perf --help
says '^Usage: '
expect 0 qmp-run -n 3 qmp-perf --help
says_times 1 '^Usage: '
expect 2 qmp-run -n 3 qmp-perf halo lat
says_times 1 '^qmp-perf: lat: it runs between pairs of ranks, and this job has 3'
expect 2 qmp-perf '%s%n'
says 'there is no test "%s%n"'
expect 2 qmp-run -n 2 qmp-perf bw -q 1 -c RC node01
says 'no test "node01", and no server to name: the launcher'
report 0 qmp-run -n 2 qmp-perf lat -R -x 3 -n 1 --json -
holds ".release == \"$(qmp-perf --version | cut -d ' ' -f 2)\""
holds '.settings.QMP_VERBS_CONNECT == "rdmacm"'
expect 0 grep -F -- '-x is the GID index' "$scratch/errors"
expect 2 qmp-perf halo --grid 2,2,2,2
expect 2 qmp-perf halo -L 1024
says 'more than the limit of 1 GiB'
for file in "$scratch/none/r.csv" "$scratch"; do
    expect 1 qmp-perf barrier --csv "$file"
    says "cannot write $file"
    says_times 0 '#bytes'
done
expect 1 qmp-perf barrier -n 1 --json /dev/full
says 'cannot write /dev/full: No space'

# A sleep is never shorter than was asked for.
report 0 qmp-run -n 2 qmp-perf overlap -s 8 -n 3 --sleep 20ms --json -
holds '.rows[0] | .compute_us >= 19000 and .overall_us >= 19000'
