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
says '^  QDP\+\+, Chroma +-geom 1 3 -qmp-logic-map 0 1$'
says_times 2 'no flags: it needs four axes$'
says "^  release +$(qmp-info --version | cut -d ' ' -f 2)$"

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

# on_hosts NAMES LATTICE: rank N is on a host that has the Nth letter for its name
on_hosts() {
    # shellcheck disable=SC2016 # each rank expands it
    report 0 qmp-run -n ${#1} unshare --map-root-user --uts bash -c \
        'hostname "${0:PMI_RANK:1}" && exec qmp-info --json --lattice "$1"' "$@"
}
report 0 qmp-run -n 2 qmp-info --json --lattice 4,4,4,8
holds '(.release | test("^[0-9]+([.][0-9]+){2}$")) and .proposal.flags == {
    qdpxx: "-geom 1 1 1 2 -qmp-logic-map 0 1 2 3", milc: "-qmp-geom 1 1 1 2 -qmp-logic-map 0 1 2 3",
    quda: "--dim 4 4 4 4 --gridsize 1 1 1 2 --rank-order row"}'
report 0 qmp-run -n 2 qmp-info --json --lattice 6,2,2,2
holds '.problem == null and .proposal.dims == [2, 1, 1, 1]'
holds '[.proposal.flags[]] == [null, null, null]'
for case in 12,4,4,12:1 4,4,12,12:0; do
    expect 0 qmp-run -n 4 qmp-info --lattice "${case%:*}"
    says_times "${case#*:}" 'Dslash crashes on this grid'
done
unshare --map-root-user --uts true || skip "host names of their own need user namespaces"
on_hosts aabb 28,2,2,12
holds '.proposal.flags | .quda == "--dim 14 2 2 6 --gridsize 2 1 1 2 --rank-order col" and
    (.qdpxx | test("^-geom 2 1 1 2 -qmp-logic-map .*3.*0"))'
on_hosts aabbccdd 28,20,2,12
holds '.proposal | .dims == [4, 2, 1, 1] and (.flags.milc | test("^-qmp-geom 2 2 1 2 "))'
holds '.proposal.flags.quda == null'
