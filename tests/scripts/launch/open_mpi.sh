#!/bin/bash
# Open MPI's launcher, through PMIx.
# shellcheck source=tests/scripts/lib/common.sh
source "$(dirname "$0")/../lib/common.sh"
need_program mpirun.openmpi

QMP_VERBOSE=1 expect 0 "${open_mpirun[@]}" -n 4 suite
says '4 ranks, started through PMIx'
expect 42 "${open_mpirun[@]}" -n 3 scenario abort_with_42
says 'abort with code 42'
expect 0 "${open_mpirun[@]}" -n 3 scenario abort_with_0
expect 0 "${open_mpirun[@]}" -n 1 qmp-run -n 2 scenario hello
says_times 2 'n2@.* by shm'

# What is left of an outer launcher gives way to this one, but not for a job of one rank.
stale=(env PMI_FD=987 PMI_RANK=0 PMI_SIZE=2)
expect 0 "${open_mpirun[@]}" -n 2 "${stale[@]}" scenario hello
says_times 2 'n2@.* by shm'
expect 1 "${open_mpirun[@]}" -n 1 "${stale[@]}" scenario hello
says 'cannot join the job through PMI-1: PMI_FD is 987'
need_program mpiexec.mpich
expect 0 mpiexec.mpich -hosts localhost -pmi-port -n 1 "${open_mpirun[@]}" -n 2 scenario hello
says_times 2 'n2@.* by shm'

# Its ranks are not ended for it.
[[ -x $BIN/faults ]] || exit 0
# shellcheck source=tests/scripts/lib/cleanup_check.sh
source "$(dirname "$0")/../lib/cleanup_check.sh"
# shellcheck disable=SC2016 # the ranks expand it
TMPDIR=$scratch begin_job orphans "${open_mpirun[@]}" -n 2 sh -c 'exec faults wait_for_nothing >>"$TEST_FOLDER/output" 2>&1'
kill -KILL "${launcher_of[orphans]}"
await_job orphans 137 10
says 'rank . on .* has lost its launcher'
