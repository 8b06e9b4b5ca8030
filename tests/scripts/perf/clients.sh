#!/bin/bash
# The tests of qmp-perf that do what the clients do. Nothing here asserts a speed.
# shellcheck source=tests/scripts/lib/common.sh
source "$(dirname "$0")/../lib/common.sh"

# makes_calls CLIENT THREAD_LEVEL SET_UP STEP TEAR_DOWN: in the letters of programs/call_tracer.c,
# for two faces. With -n 1 there are three steps, two of which warm up.
makes_calls() {
    report 0 qmp-run -n 2 qmp-perf-traced "$1" -L 2,4,4,4 -n 1 --json -
    holds ".thread_level == \"$2\" and .data == \"touched\""
    expect 0 diff "$scratch/errors" <(printf '%s\n%s\n%s\n%s%s' "$3" "$4" "$4" "$4" "$5")
}

repeated() {
    for _ in $(seq "$1"); do printf %s "$2"; done
}

makes_calls milc SINGLE ArAsArAs "$(repeated 2 '[[[[]]]]')++$(repeated 20 'ArAs[[]]xFxF')" xFxFxFxF
makes_calls qdp++ MULTIPLE '' "$(repeated 2 'AArsM[]xFF')" ''
makes_calls chroma MULTIPLE RSMMRSMM "$(repeated 4 '[[[]][]]')++" xxxx
makes_calls quda FUNNELED rsrs '[[[[????+' xxxx
makes_calls qdpc SINGLE AA "$(repeated 2 'ArVsP[]xF')" FF
makes_calls qio SINGLE '' "r[]x$(repeated 2 's[]x')" ''

# The usual lattices have the faces that the clients were seen to send.
report 0 qmp-run -n 2 qmp-perf clients -n 1 --verify --json -
holds '[.rows[] | "\(.test) \(.bytes) \(.block)"] == ["milc 31104 0", "qdpxx 73728 0",
    "chroma 24576 0", "quda 1572864 0", "qdpc 73728 36864", "qio 576 0"]'
holds '[.rows[] | select(.test != "quda").memory] == ["pool", "pool", "malloc", "pool", "malloc"]'
holds 'all(.rows[]; 0 < .library_us and .library_us < .max_us)'
expect 0 cat "$scratch/errors"
says_times 4 'but this job has MULTIPLE; run it alone'

report 0 qmp-perf clients -L 3,1,2,5 --site-bytes 10 -n 2 --verify --json -
holds '[.rows[].bytes] == [300, 300, 300, 300, 300, 10]'
report 0 qmp-run -n 6 qmp-perf clients --grid 3,1,1,2 -s 0:1 -n 1 --verify --json - \
    -qmp-logic-map 3 2 1 0
holds '[.rows[].bytes] == [range(6) | 0, 1]'
report 0 qmp-run -n 4 qmp-perf chroma qdpc --grid 2,2,1,1 -L 4,4,2,2 -n 2 --json -
holds '[.rows[] | .bytes, .block] == [768, 0, 2304, 144]'

for client in milc qdpxx chroma quda qdpc qio; do
    TEST_FAULT=1 expect 1 qmp-run -n 2 qmp-perf-traced $client -L 2,4,4,4 -n 1 --verify
    says 'wrong data from rank 1 on .* to rank 0 '
done

expect 0 qmp-perf chroma -L 2 -n 1 --memory strided
says '^# chroma has its own memory and layout'
expect 2 qmp-perf quda -L 512
says 'quda: a face of .* more than the limit of 1 GiB'
expect 2 qmp-perf milc --grid 2
says 'milc: the four axes'
