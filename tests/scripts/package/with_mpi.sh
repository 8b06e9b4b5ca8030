#!/bin/bash
# usage: with_mpi.sh PREFIX openmpi|mpich
# Clients of a build with -DQMP_MPI=ON, and a program that mixes the two libraries.
# shellcheck source=tests/scripts/lib/clients.sh
source "$(dirname "$0")/../lib/clients.sh"
prefix=$1
mpi=$2
choose_launcher "$mpi"

[[ $("$prefix/bin/qmp-config" --cc) == */mpicc.$mpi ]] || fail "qmp-config names another compiler"
build_cmake_clients -DCMAKE_PREFIX_PATH="$prefix"
TEST_SECONDS=60
for first in mpi qmp; do
    for last in mpi qmp; do
        QMP_VERBOSE=2 expect 0 "${launcher[@]}" -n 2 project/with_mpi $first $last
        says_times 2 'is done, and MPI is finalized'
        says 'rank 1 on .* is reached by shm'
    done
done
expect 0 "${launcher[@]}" -n 4 project/with_mpi qmp qmp -qmp-job 2
says_times 4 'is done'

read -ra flags <<<"$(PKG_CONFIG_PATH=$prefix/lib/pkgconfig pkg-config --cflags --libs qmp)"
expect 0 cc "$clients/client.c" -o client "${flags[@]}"
for program in ./client project/cxx_client; do
    expect 0 "${launcher[@]}" -n 2 $program
    says_times 2 'counted 2$'
done

# Under a launcher that its MPI cannot talk to, the advice is not to use that same one.
foreign=(qmp-run)
[[ $mpi == openmpi ]] || foreign=("${open_mpirun[@]}")
expect 1 "${foreign[@]}" -n 2 ./client
says 'one of 2 tasks.* Use the launcher of that MPI'
says_times 0 'Use .*(qmp-run|PMIx)|counted'
