#!/bin/bash
# The reference benchmark, over QMP and over the memcpy baseline. Nothing here asserts a speed.
# shellcheck source=tests/scripts/lib/common.sh
source "$(dirname "$0")/../lib/common.sh"
cd "$scratch"

report 0 qmp-run -n 2 qmp-perf --reference -n 10 --json -
holds '.reference and .data == "touched" and all(.rows[]; .iterations == 18)'
holds 'all(.rows[]; 0 < .min_us and .min_us <= .median_us and .median_us <= .max_us and (has("p99_us") | not))'
holds '[.rows[] | "\(.test) \(.bytes) \(.block) \(.memory)"] == [
    "pingpong-8 8 0 pool", "halo-256 256 0 pool", "halo-4k 4096 0 pool", "halo-48k 49152 0 pool",
    "halo-768k 786432 0 pool", "halo-4k-malloc 4096 0 malloc", "halo-48k-malloc 49152 0 malloc",
    "halo-768k-malloc 786432 0 malloc", "halo-1536k-malloc 1572864 0 malloc",
    "strided-48k 49152 192 strided", "churn-4k 4096 0 pool", "churn-48k 49152 0 pool",
    "sum-1 8 0 malloc", "sum-1024 8192 0 malloc", "barrier 0 0 null", "broadcast-64k 65536 0 malloc"]'
holds '.rows[2] | (.bytes_per_s * .mean_us / 1e6 | round) == 8 * 4096'

report 0 qmp-run -n 2 qmp-perf --reference barrier HALO-4k barrier -D 2ms --verify --json -
holds '[.rows[].test] == ["halo-4k", "barrier"] and .data == "verified"'
report 0 qmp-run -n 2 qmp-perf barrier -n 10 --json -
holds '.reference == false and .rows[0].iterations == 10'

# The data is checked without being asked for.
TEST_FAULT=sums expect 1 qmp-run -n 2 qmp-perf-faulty --reference sum-1 -n 1
says 'wrong result of sum at rank 1'
TEST_FAULT=corrupt expect 1 qmp-run -n 2 qmp-perf-faulty --reference pingpong-8 -n 1
says 'wrong data from rank 0'

expect 0 qmp-perf --help
says '^  halo-1536k-malloc '
expect 2 qmp-run -n 4 qmp-perf --reference
says_times 1 'takes 2 ranks, and this job has 4'
expect 2 qmp-run -n 2 qmp-perf --reference lat
says 'has no case "lat"'

(($(nproc) >= 2)) || skip "the baseline needs two hardware threads"
report 0 qmp-perf-memcpy --reference -n 10 --verify --json -
holds ".library == \"memcpy\" and .hosts == [\"$(uname -n)\", \"$(uname -n)\"] and .data == \"verified\""
holds '[.rows[].test] == ["pingpong-8", "halo-256", "halo-4k", "halo-48k", "halo-768k", "strided-48k",
    "churn-4k", "churn-48k", "sum-1", "barrier"]'
expect 0 qmp-perf-memcpy --reference sum-1024 sum-1 -n 1
says_times 1 '^# sum-1024 is left out'
says_times 1 '^# sum-1: '
expect 2 qmp-perf-memcpy lat
says_times 1 'runs only --reference'
expect 1 taskset --cpu-list "$(sed -n 's/^Cpus_allowed_list:\s*\([0-9]*\).*/\1/p' /proc/self/status)" \
    qmp-perf-memcpy --reference
says 'needs two hardware threads'

# Neither of its processes goes on spinning when the other has died.
for victim in 1 0; do
    qmp-perf-memcpy --reference barrier -D 100 >"output.$victim" 2>&1 &
    ranks=("$!")
    await_file "output.$victim"
    ranks+=("$(pgrep -P "${ranks[0]}")")
    kill -KILL "${ranks[victim]}"
    await_end_of "${ranks[!victim]}"
    status=0
    wait "${ranks[0]}" || status=$?
    ((status == (victim ? 1 : 137))) || fail "status $status after the death of rank $victim"
done
