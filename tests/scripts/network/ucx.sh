#!/bin/bash
# When UCX is loaded, and what a user is told when it cannot work.
# shellcheck source=tests/scripts/lib/common.sh
source "$(dirname "$0")/../lib/common.sh"

for ranks in 1 3; do
    expect 0 qmp-run -n $ranks scenario list_libraries
    says '^libc\.so'
    says_times 0 '^lib(uc[mpst]|ibverbs)'
done
QMP_TRANSPORT=ucx expect 0 qmp-run -n 2 scenario list_libraries
says_times 2 '^libucp'
says_times 2 'hang-up is ours'

QMP_TRANSPORT=ucx UCX_TLS=none_such expect 1 qmp-run -n 2 scenario hello
says 'QMP_TRANSPORT is ucx, but UCX [0-9.]+ cannot start: .*Check UCX_TLS'
QMP_TRANSPORT=shm,ucx UCX_TLS=none_such report 0 qmp-info --json
holds '.transports.ucx | (.usable | not) and (.detail | test("UCX_TLS"))'
QMP_TRANSPORT=ucx QMP_WORKERS=0 report 0 qmp-run -n 2 qmp-info --json
holds '[.ranks[] | .workers, .neighbours[0].transport] == [1, "ucx", 1, "ucx"]'

QMP_TRANSPORT=ucx expect 137 qmp-run -n 2 ucx_reset
says '^the connection is reset'
says 'the link from rank 0 on .* to rank 1 on .* over ucx .* has failed: UCX cannot connect: .*the peer has died'
says '^error function on node 0'

# UCX opens this shared memory through /proc, unless it is told not to. Root could look there anyway.
run=(qmp-run -n 2)
[[ $EUID != 0 ]] || run=(setpriv --bounding-set -sys_ptrace "${run[@]}")
[[ -n ${TEST_SANITIZED:-} ]] ||
    QMP_TRANSPORT=ucx UCX_TLS=posix UCX_NET_DEVICES=all expect 0 "${run[@]}" confined undumpable_before_init

# Every launcher carries the address, which is longer than one PMI value with all of UCX's transports.
need_program mpiexec.mpich
need_program mpirun.openmpi
export QMP_TRANSPORT=ucx UCX_TLS=tcp,sm,self
expect 0 mpiexec.mpich -hosts localhost -n 3 suite halo_declared_once
[[ -n ${TEST_SANITIZED:-} ]] || expect 0 "${open_mpirun[@]}" -n 3 suite halo_declared_once
