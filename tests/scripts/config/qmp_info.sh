#!/bin/bash
# shellcheck source=tests/scripts/lib/common.sh
source "$(dirname "$0")/../lib/common.sh"

expect 0 qmp-info
says '^QMP 2\.5\.3$'
says 'launcher +no launcher, 1 rank$'
says 'shm +usable'
says 'tcp +usable: 127.0.0.1$'
says 'QMP_EARLY_BUDGET +auto +default$'
expect 0 prlimit --memlock=65536:65536 qmp-info
says 'memory lock 64 KiB$'
expect 2 qmp-info --jason
says 'no such option: "--jason"'
expect 2 qmp-info --lattice 8x0
expect 0 qmp-run -n 3 qmp-info --lattice 4x6
says_times 1 '^QMP 2'
says "^  2 +$(uname -n) .* 1 by shm, 0 by shm$"
says 'left by -qmp-geom 1 3 -qmp-logic-map 0 1$'

QMP_YIELD=on@0 report 0 qmp-run -n 4 qmp-info -qmp-geom 2 2 --json
holds '.format == 1 and .problem == null and .launcher == "PMI-1" and .build.mpi == false'
holds '.settings.QMP_YIELD == {value: "on", origin: "environment"}'
holds '[.ranks[] | .local_rank] == [0, 1, 2, 3] and [.ranks[3].neighbours[] | .rank, .transport] == [2, "shm", 1, "shm"]'
holds "(.settings | length) == $(list_settings | wc -l) and (.host.cores | length) > 0"

# What is unusable comes with its cause, and the user's text stays text.
QMP_VERBS_DEVICE=$'a"\\%n\t\xff\xc3\xa9' report 0 qmp-info --json
holds '.settings.QMP_VERBS_DEVICE.value == "a\"\\%n\t\ufffd\u00e9"'
holds '.transports.verbs | (.usable | not) and (.detail | test("no RDMA device|QMP_VERBS_DEVICE|does not include|install"))'
QMP_WORKERS=17 report 1 qmp-run -n 2 qmp-info --json
holds '.problem | test("QMP_WORKERS is \"17\", but it takes")'
report 1 qmp-run -n 3 qmp-info --json --lattice=4,4
holds '.problem | test("lattice does not fit")'
