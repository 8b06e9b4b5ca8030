#!/bin/bash
# MPICH's launcher.
# shellcheck source=tests/scripts/lib/common.sh
source "$(dirname "$0")/../lib/common.sh"
need_program mpiexec.mpich
mpiexec=(mpiexec.mpich -hosts localhost)

expect 0 "${mpiexec[@]}" -n 4 suite
expect 42 "${mpiexec[@]}" -n 3 scenario abort_with_42
says 'abort with code 42'
expect 0 "${mpiexec[@]}" -n 3 scenario abort_with_0

expect 0 "${mpiexec[@]}" -pmi-port -n 3 suite halo_declared_once
expect 0 "${mpiexec[@]}" -pmi-port -n 2 scenario hello
says_times 2 'n2@.* by shm'
expect 42 "${mpiexec[@]}" -pmi-port -n 3 scenario abort_with_42
expect 1 "${mpiexec[@]}" -pmi-port -n 2 env -u PMI_PORT scenario hello
says 'MPI_LOCALNRANKS says that this is one of 2 tasks'
says_times 0 reaches

# One launcher inside another: the inner one counts.
expect 0 qmp-run -n 1 "${mpiexec[@]}" -pmi-port -n 2 scenario hello
says_times 2 'n2@.* by shm'
expect 0 "${mpiexec[@]}" -pmi-port -n 2 qmp-run -n 1 scenario hello
says_times 2 'm0,n1@.* by self'

# The port is not for a program that a rank runs.
expect 0 "${mpiexec[@]}" -pmi-port -n 2 scenario run_another_program
says_times 2 'MPI_LOCALNRANKS says that this is one of 2 tasks'
expect 0 qmp-run -n 1 "${mpiexec[@]}" -pmi-port -n 2 scenario run_another_program
says_times 2 'MPI_LOCALNRANKS says that this is one of 2 tasks'
