#!/bin/bash
# The comparisons with bare verbs. Both sides verify what they receive.
# shellcheck source=tests/scripts/lib/common.sh
source "$(dirname "$0")/../lib/common.sh"

report 0 qmp-run -n 2 qmp_ib_lat -s 128:1k -n 80 --rounds 1 --verify --json -
holds '.settings.QMP_TRANSPORT == "verbs" and [.rows[].bytes] == [128, 256, 512, 1024]'
holds 'all(.rows[]; (.qmp_us / .verbs_us - .qmp_over_verbs | fabs) < 0.001 and
    (.qmp_us - .verbs_us - .overhead_us | fabs) < 0.01)'
port=$(jq -r .settings.QMP_VERBS_DEVICE <<<"$output")
expect 0 qmp-run -n 2 qmp_ib_bw -d "$port" -s 32k -n 8 -t 4 -l 3 --rounds 2 --verify
says '^ +#bytes +#iterations +BW verbs\[MiB/sec\] +BW QMP\[MiB/sec\] +QMP/verbs$'
says '^ +32768 +16( +[0-9.]+){3}$'
QMP_VERBS_DEVICE="none; $port@0,1" expect 0 qmp-run -n 2 qmp_ib_bw -b -s 16 -n 200 --rounds 1 --verify
says " on $port; "
expect 0 qmp-run -n 2 qmp-perf lat -d "$port" -n 5
says '^# transport verbs'
