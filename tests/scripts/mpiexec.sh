#!/bin/bash
# MPICH's launcher.
# shellcheck source=tests/scripts/common.sh
source "$(dirname "$0")/common.sh"
need_program mpiexec.mpich
mpiexec=(mpiexec.mpich -hosts localhost)

expect 0 "${mpiexec[@]}" -n 4 suite
expect 42 "${mpiexec[@]}" -n 3 scenario abort_with_42
says 'abort with code 42'
expect 0 "${mpiexec[@]}" -n 3 scenario abort_with_0
